// The module `sfumato._core`: its errors, its signals and what its other files share.

#include <nanobind/stl/filesystem.h>

#include <exception>

#include "binding.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/stopwatch.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/core/version.h"
#include "sfumato/devices/devices.h"
#include "sfumato/formats/assets.h"
#include "sfumato/train/trainer.h"

namespace sfumato::python {

void bind_classifiers(nb::module_& module);
void bind_onnx(nb::module_& module);

namespace {

// Taking the GIL from a busy thread takes 5 ms, so it is not done for each kernel.
constexpr double kPollSeconds = 0.1;

/// A message may quote a file's bytes, which need not be UTF-8.
template <class Exception>
void raise_as(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Exception& error) {
    PyErr_Format(static_cast<PyObject*>(type), "%s", error.what());
  }
}

/// Translators are tried from the last to the first, so a base comes before its children.
template <class Exception>
nb::handle add_exception(nb::module_& module, const char* name, nb::handle base, const char* doc) {
  PyObject* type = PyErr_NewExceptionWithDoc(fmt::format("sfumato._core.{}", name).c_str(), doc,
                                             base.ptr(), nullptr);
  module.attr(name) = nb::handle(type);
  nb::register_exception_translator(raise_as<Exception>, type);
  return type;
}

void bind_errors(nb::module_& module) {
  const nb::handle error = add_exception<Error>(module, "Error", PyExc_RuntimeError,
                                                "A failure, in a sentence that gives its cause.");
  add_exception<Diverged>(module, "Diverged", error,
                          "Training went wrong for good. Its last good state is kept.");
  nb::register_exception_translator(raise_as<OutOfMemory>, PyExc_MemoryError);
  nb::register_exception_translator(raise_as<Interrupted>, PyExc_KeyboardInterrupt);
}

}  // namespace

void run_interruptibly(const std::function<void()>& work) {
  std::exception_ptr raised;
  Stopwatch since_poll;
  try {
    const InterruptPoll poll([&] {
      if (raised || since_poll.seconds() < kPollSeconds) return false;
      since_poll = {};
      const nb::gil_scoped_acquire locked;
      if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
      return raised != nullptr;
    });
    const nb::gil_scoped_release unlocked;
    work();
  } catch (const Interrupted&) {
    if (!raised) {  // By a launcher's signal, or by another process of the job.
      PyErr_SetNone(PyExc_KeyboardInterrupt);
      throw nb::python_error();
    }
  }
  if (!raised) return;
  try {
    check_interrupt();
  } catch (const Interrupted&) {
    // Work that could not stop asked to be stopped later, and has ended since.
  }
  std::rethrow_exception(raised);
}

Shape integers_of(const nb::args& arguments) {
  Shape values;
  if (arguments.size() == 1 && nb::try_cast(arguments[0], values)) return values;
  if (nb::try_cast(arguments, values)) return values;
  nb::raise_type_error("expected integers, or one sequence of them, and got %s",
                       nb::repr(arguments).c_str());
}

Variables variables_of(const std::vector<VariableHandle>& handles) {
  Variables variables;
  for (const VariableHandle& handle : handles) variables.push_back(handle.variable);
  return variables;
}

Tensor as_tensor(nb::handle data) {
  if (nb::isinstance<Handle>(data)) return nb::cast<Tensor>(data);
  return nb::cast<Tensor>(nb::module_::import_("sfumato").attr("tensor")(data));
}

}  // namespace sfumato::python

bool nanobind::detail::type_caster<sfumato::Operand>::from_python(handle source, uint8_t,
                                                                  cleanup_list* cleanup) noexcept {
  if (PyFloat_Check(source.ptr())) {
    value = PyFloat_AsDouble(source.ptr());
  } else if (PyBool_Check(source.ptr())) {
    value = source.is(Py_True);
  } else if (PyLong_Check(source.ptr())) {
    int64_t integer = 0;
    if (!try_cast(source, integer)) return false;
    value = integer;
  } else if (make_caster<sfumato::Tensor> tensor; tensor.from_python(source, 0, cleanup)) {
    value = std::move(tensor.value);
  } else {
    try {
      if (!isinstance(source, module_::import_("numpy").attr("generic"))) return false;
      const object number = source.attr("item")();
      return (PyFloat_Check(number.ptr()) || PyLong_Check(number.ptr())) &&
             from_python(number, 0, cleanup);
    } catch (const python_error&) {
      return false;
    }
  }
  return true;
}

nanobind::handle nanobind::detail::type_caster<sfumato::python::Selection>::from_cpp(
    const Value& selection, rv_policy, cleanup_list*) noexcept {
  try {
    const object type = module_::import_("sfumato._selection").attr("Selection");
    return type(selection.values, selection.indices).release();
  } catch (python_error& error) {
    error.restore();
    return {};
  }
}

NB_MODULE(_core, module) {
  using namespace sfumato;
  using namespace sfumato::python;
  // Whatever a daemon thread or another library holds at exit would be listed as a leak.
  nb::set_leak_warnings(false);
  bind_errors(module);

  module.attr("version") = std::string(version());
  module.def("set_asset_root", set_asset_root);
  module.def("get_num_threads", thread_count, "The threads that kernels use.");
  module.def("set_num_threads", set_thread_count, "count"_a,
             "Sets the threads of the kernels and plans that are made from now on.");
  module.def("get_device", current_device, "Where ops run: cpu, or a GPU such as cuda:0.");
  module.def(
      "set_device", [](const std::string& name) { return use_device(name).name; }, "name"_a,
      "All threads compute on cpu, cuda, cuda:N or auto from now on. Returns what was chosen.");
  module.def("parse_bytes", [](const std::string& text) { return parse_bytes(text); });

  nb::enum_<DType>(module, "dtype", "The type of a tensor's elements.")
      .value("bool", DType::Bool)
      .value("uint8", DType::U8)
      .value("int32", DType::I32)
      .value("int64", DType::I64)
      .value("float16", DType::F16)
      .value("bfloat16", DType::BF16)
      .value("float32", DType::F32)
      .value("float64", DType::F64);

  nb::class_<TensorBase> base(module, "TensorBase");
  TensorClass tensor(module, "Tensor", "An immutable array. Make one with `sfumato.tensor`.");
  bind_tensor(module, base, tensor);
  bind_arrays(module, base, tensor);
  bind_arithmetic(module, tensor);
  bind_shapes(module, tensor);
  bind_indexing(module, tensor);
  bind_networks(module);
  bind_transforms(module);
  bind_training(module);
  bind_diffusion(module);
  bind_classifiers(module);
  bind_onnx(module);
}
