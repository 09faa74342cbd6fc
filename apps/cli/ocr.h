#pragma once

#include "common.h"
#include "sfumato/train/data/findings.h"

namespace sfumato::cli {

/// `sfumato ocr COMMAND`
void run_ocr(int argc, char** argv);

// Its commands, and what they share.

void ocr_read(int argc, char** argv);
void ocr_eval(int argc, char** argv);
void ocr_train(int argc, char** argv);

/// Any number of paths.
void add_paths(Parser& parser, Parser::Option option, std::vector<std::filesystem::path>& paths);

ItemProgress showing(Console& console, std::string activity);

}  // namespace sfumato::cli
