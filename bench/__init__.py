"""Times Sfumato beside OpenVINO, PyTorch and stable-diffusion.cpp: `./run bench`."""

import os

# Importing OpenVINO sends usage statistics over the network, unless it believes that it runs in CI.
os.environ["CI"] = "true"
