// What makes Tensor and Variable Python objects: their properties and protocols.

#include "binding.h"
#include "sfumato/core/modes.h"
#include "sfumato/ops/ops.h"

namespace sfumato::python {
namespace {

using Lengths = nb::typed<nb::tuple, int, nb::ellipsis>;

/// Without reading a variable, which a trace would take for an input.
const TensorType& type_of(const Handle& handle) {
  return handle.variable ? handle.variable.type() : handle.tensor.type();
}

Lengths shape_of(const Handle& handle) {
  const Shape& shape = type_of(handle).shape;
  PyObject* lengths = PyTuple_New(std::ssize(shape));
  if (lengths == nullptr) nb::raise_python_error();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    PyTuple_SetItem(lengths, axis, nb::int_(shape[axis]).release().ptr());
  }
  return nb::steal<nb::tuple>(lengths);
}

nb::object item_of(const Tensor& x) {
  require(x.element_count() == 1, "a tensor of {} is not one number: reduce it first, as with {}",
          x.type(), x.dtype() == DType::Bool ? "any() or all()" : "sum() or mean()");
  if (is_floating(x.dtype())) return nb::float_(x.item());
  const int64_t value = x.to_vector<int64_t>().front();
  return x.dtype() == DType::Bool ? nb::object(nb::bool_(value != 0)) : nb::int_(value);
}

nb::str repr_of(nb::handle self) {
  const auto& handle = nb::cast<const Handle&>(self);
  const nb::object name = handle.variable ? self.type().attr("__name__") : nb::str("tensor");
  const Tensor x = handle.value();
  if (!x.has_values()) return nb::str("{}(traced, {})").format(name, format_as(x.type()));
  const nb::object values = nb::module_::import_("numpy").attr("array2string")(
      self.attr("numpy")(), "separator"_a = ", ", "precision"_a = 4,
      "prefix"_a = name + nb::str("("));
  return nb::str("{}({}, dtype={})").format(name, values, nb::cast(x.dtype()).attr("name"));
}

/// The same values with no history, so that a variable keeps no tape alive.
Tensor settled(const Tensor& x) {
  return x.has_values() ? Tensor(x.type(), x.storage()) : stop_gradient(x);
}

void assign(const VariableHandle& self, const Tensor& value) {
  require(value.has_values() || Trace::current() != nullptr,
          "this tensor of {} has escaped from a compiled function, and has no values to assign",
          value.type());
  self.variable.assign(settled(cast(value, self.variable.type().dtype)));
}

void bind_variable(nb::module_& module) {
  nb::class_<VariableHandle, Handle> variable(
      module, "Variable",
      "A tensor whose value can be replaced. A compiled function sees its value at every call.");
  variable.def(
      "__init__",
      [](VariableHandle* self, const Tensor& value) {
        require(Trace::current() == nullptr,
                "a variable or a layer cannot be made in a function that is being compiled: make "
                "it before, and use it there");
        new (self) VariableHandle{{.variable = Variable(Tensor(value.type(), value.storage()))}};
      },
      "value"_a);
  variable.def_prop_ro(
      "value", +[](const Tensor& x) { return x; }, "The current value, which will not change.");
  variable.def("assign", assign, "value"_a, kUnlocked,
               "Replaces the value by one of the same shape, converted to the variable's type.");
  variable.def_prop_ro("is_frozen",
                       [](const VariableHandle& self) { return self.variable.is_frozen(); });
  variable.def(
      "freeze",
      [](VariableHandle& self) {
        require(Trace::current() == nullptr && !Tape::is_recording(),
                "a variable cannot be frozen under compile or grad: do it before");
        self.variable = Variable::frozen(self.variable.value());
      },
      "Makes it a constant for good, which compiled functions pack once.");
  variable.def("__reduce__", [](nb::handle self) {
    return nb::make_tuple(self.type(), nb::make_tuple(self.attr("value")),
                          nb::getattr(self, "__dict__", nb::none()));
  });

  // Without these, `weight -= step` would only rebind the name, and the weight would stay.
  for (const auto& [name, function] : {std::pair{"__iadd__", Fn::Add},
                                       {"__isub__", Fn::Subtract},
                                       {"__imul__", Fn::Multiply},
                                       {"__itruediv__", Fn::Divide}}) {
    variable.def(
        name,
        [function](VariableHandle& self, const Operand& other) -> VariableHandle& {
          assign(self, elementwise(function, {self.value(), other}));
          return self;
        },
        nb::rv_policy::none, kUnlocked);
  }
}

}  // namespace

void bind_tensor(nb::module_& module, nb::class_<TensorBase>& base, TensorClass& tensor) {
  for (const auto& [name, dtype] : Table<DType>{{"bool", DType::Bool},
                                                {"byte", DType::U8},
                                                {"int", DType::I32},
                                                {"long", DType::I64},
                                                {"half", DType::F16},
                                                {"bfloat16", DType::BF16},
                                                {"float", DType::F32},
                                                {"double", DType::F64}}) {
    base.def(name, [dtype](const Tensor& x) { return cast(x, dtype); }, kUnlocked);
  }
  base.def_prop_ro("dtype", [](const Handle& x) { return type_of(x).dtype; });

  using Count = int64_t (*)(const Handle&);
  const Count rank = [](const Handle& x) -> int64_t { return type_of(x).rank(); };
  tensor.def_prop_ro("shape", shape_of);
  tensor.def_prop_ro("ndim", rank);
  tensor.def("dim", rank);
  tensor.def("numel", +[](const Handle& x) { return element_count(type_of(x).shape); });
  tensor.def("element_size", +[](const Handle& x) { return size_of(type_of(x).dtype); });
  tensor.def(
      "__len__", +[](const Handle& x) {
        if (type_of(x).rank() == 0) nb::raise_type_error("a tensor with no axes has no length");
        return type_of(x).shape.front();
      });
  tensor.def("__hash__", +[](const Handle& x) { return reinterpret_cast<int64_t>(&x) >> 4; });
  tensor.def("size", shape_of);
  tensor.def("size", [](const Tensor& x, int axis) { return x.size(axis); }, "dim"_a);
  tensor.def("is_floating_point", [](const Handle& x) { return is_floating(type_of(x).dtype); });

  tensor.def("item", [](const Tensor& x) { return nb::borrow<nb::any>(item_of(x)); });
  tensor.def("tolist", [](nb::handle self) {
    return nb::borrow<nb::any>(self.attr("numpy")().attr("tolist")());
  });
  tensor.def("__bool__", [](const Tensor& x) { return nb::bool_(item_of(x)); });
  tensor.def("__float__", [](const Tensor& x) { return nb::float_(item_of(x)); });
  tensor.def("__int__", +[](const Tensor& x) { return nb::int_(item_of(x)); });
  tensor.def(
      "__index__", +[](const Tensor& x) {
        if (!is_integer(x.dtype()) || x.element_count() != 1) {
          nb::raise_type_error("a tensor of %s is not one integer", format_as(x.type()).c_str());
        }
        return nb::int_(item_of(x));
      });
  tensor.def("__repr__", repr_of);
  tensor.def("__format__", [](nb::handle self, const nb::str& form) {
    if (nb::len(form) == 0) return repr_of(self);
    return nb::str(self.attr("item")().attr("__format__")(form));
  });
  tensor.def(
      "__reduce__", +[](nb::handle self) {
        return nb::make_tuple(nb::module_::import_("sfumato").attr("tensor"),
                              nb::make_tuple(self.attr("numpy")(), self.attr("dtype")));
      });
  bind_variable(module);
}

}  // namespace sfumato::python
