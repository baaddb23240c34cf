#include <fmt/format.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "engine/core/dtype_traits.hpp"
#include "tools/python/binding/call.hpp"
#include "tools/python/binding/device_array.hpp"
#include "tools/python/binding/module.hpp"
#include "tools/python/binding/numpy.hpp"
#include "tools/python/binding/operand.hpp"
#include "tools/python/binding/task.hpp"

namespace gpuferry::python {
namespace {

[[noreturn]] void throw_bad_argument(const std::string& message) {
  throw Error(ErrorKind::argument, message);
}

/// `dtype=`, `columns=`, `range=` and `compress=`.
using TransferArguments = std::tuple<Name, Columns, Bounds, std::optional<bool>>;

TransferOptions transfer_options(const TransferArguments& form) {
  const auto& [dtype, columns, range, compress] = form;
  return {.dtype = parsed(dtype, parse_dtype),
          .columns = columns,
          .range = range_of(range),
          .compress = compress};
}

nb::object transfer(PyEngine& self, nb::handle data, const TransferArguments& form,
                    std::string_view to, const CallArguments& arguments) {
  const Operand in(data);
  const TransferOptions options = transfer_options(form);
  const bool up = parse_place(to) == Place::device;
  Call call(self, arguments);
  call.borrow(data);
  return Call::result(call.run([&](Engine& engine, const CallOptions& how) {
    return up ? Array(engine.upload(in.input(), options, how))
              : Array(engine.download(in.input(), options, how));
  }));
}

/// A transfer converts only when it is asked to.
void require_own_type(const Operand& in, std::optional<DType> asked, DType out) {
  if (!asked && in.is_table()) {
    if (!is_float(out)) {
      throw_bad_argument(fmt::format(
          "out is {0}, and a table may hold fractions. Pass dtype=\"{0}\".", name_of(out)));
    }
  } else if (const DType wanted = asked ? *asked : in.info().dtype;
             wanted != out && detail::shared_dtype(wanted) != out) {
    throw_bad_argument(
        fmt::format("out is {0}, and the result is {1}. To convert, pass dtype=\"{0}\".",
                    name_of(out), name_of(wanted)));
  }
}

void require_place(const Operand& out, Place to) {
  if (to == Place::device ? !out.on_device() : out.on_gpu()) {
    throw_bad_argument(
        out.on_gpu() ? "out is on a GPU, and download writes to host memory."
                     : fmt::format("out is {}, and upload writes to a device array. Use download.",
                                   out.is_array() ? "in host memory" : "a path"));
  }
}

void transfer_into(PyEngine& self, nb::handle data, nb::handle target,
                   const TransferArguments& form, std::string_view to,
                   const CallArguments& arguments) {
  const Operand in(data);
  const Operand out(target);
  const TransferOptions options = transfer_options(form);
  require_place(out, parse_place(to));
  Call call(self, arguments);
  call.borrow(data);
  call.borrow(target);
  call.run([&](Engine& engine, const CallOptions& how) {
    if (out.is_array() && !options.range) {
      require_own_type(in, options.dtype, out.view().dtype);
    }
    engine.copy(in.input(), out.output(in), options, how);
  });
}

/// None for an input that is not on a GPU, or an output that is no array: the host copies those.
nb::object download_async(PyEngine& self, nb::handle data, const Maybe& target,
                          const TransferArguments& form, const CallArguments& arguments) {
  const Operand in(data);
  const std::optional<Operand> out = target ? std::optional<Operand>(*target) : std::nullopt;
  if (!in.on_gpu() || (out && !out->is_array())) {
    return nb::none();
  }
  const TransferOptions options = transfer_options(form);
  Call call(self, arguments);
  call.expect_work_in_flight();
  call.borrow(data);
  if (!out) {
    return nb::cast(call.queue([&](Engine& engine, const CallOptions& how) {
      return engine.download_async(in.input(), options, how);
    }));
  }
  require_place(*out, Place::host);
  require_own_type(in, options.dtype, out->view().dtype);
  call.borrow(*target);
  return nb::cast(call.queue([&](Engine& engine, const CallOptions& how) {
    return engine.download_async(in.input(), out->output(in), options, how);
  }));
}

/// `name_of` is a Python function of an index, which only an error calls.
ManyOptions many_options(Name dtype, nb::handle name_of) {
  return {.dtype = parsed(dtype, parse_dtype), .name_of = named_in_python(name_of)};
}

std::vector<Input> inputs_of(nb::handle operands, Call& call) {
  std::vector<Input> inputs;
  for (const nb::handle operand : operands) {
    inputs.push_back(Operand(operand).input());
    call.borrow(operand);
  }
  return inputs;
}

std::vector<Output> outputs_of(nb::handle targets, Call& call) {
  std::vector<Output> outputs;
  for (const nb::handle target : targets) {
    const Operand out(target);
    outputs.push_back(out.output(out));
    call.borrow(target);
  }
  return outputs;
}

nb::object upload_many(PyEngine& self, nb::handle arrays, nb::handle convert, Name dtype,
                       nb::handle name_of, const CallArguments& arguments) {
  const HostViews inputs(arrays, convert);
  const ManyOptions options = many_options(dtype, name_of);
  Call call(self, arguments);
  call.borrow(inputs.originals);
  for (const nb::handle operand : inputs.converted) {
    call.borrow(operand);
  }
  return to_python(call.run([&](Engine& engine, const CallOptions& how) {
    return engine.upload_many(inputs.views, options, how);
  }));
}

void upload_many_into(PyEngine& self, const nb::list& operands, const nb::list& targets,
                      nb::handle name_of, const CallArguments& arguments) {
  const ManyOptions options = many_options(std::nullopt, name_of);
  Call call(self, arguments);
  const std::vector<Input> inputs = inputs_of(operands, call);
  const std::vector<Output> outputs = outputs_of(targets, call);
  call.run([&](Engine& engine, const CallOptions& how) {
    engine.upload_many(inputs, outputs, options, how);
  });
}

nb::object download_many(PyEngine& self, const nb::list& operands, const Maybe& targets, Name dtype,
                         nb::handle name_of, const CallArguments& arguments) {
  const ManyOptions options = many_options(dtype, name_of);
  Call call(self, arguments);
  const std::vector<Input> inputs = inputs_of(operands, call);
  if (targets) {
    const std::vector<Output> outputs = outputs_of(*targets, call);
    call.run([&](Engine& engine, const CallOptions& how) {
      engine.download_many(inputs, outputs, options, how);
    });
    return nb::none();
  }
  nb::list arrays;
  for (HostArray& array : call.run([&](Engine& engine, const CallOptions& how) {
         return engine.download_many(inputs, options, how);
       })) {
    arrays.append(to_python(std::move(array)));
  }
  return arrays;
}

PyTask download_many_async(PyEngine& self, const nb::list& operands, const nb::list& targets,
                           nb::handle name_of, const CallArguments& arguments) {
  const ManyOptions options = many_options(std::nullopt, name_of);
  Call call(self, arguments);
  call.expect_work_in_flight();
  const std::vector<Input> inputs = inputs_of(operands, call);
  const std::vector<Output> outputs = outputs_of(targets, call);
  return call.queue([&](Engine& engine, const CallOptions& how) {
    return engine.download_many_async(inputs, outputs, options, how);
  });
}

void copy_rows(PyEngine& self, nb::handle source, nb::handle target, const Maybe& source_rows,
               const Maybe& out_rows, const CallArguments& arguments) {
  const Operand in(source);
  const Operand out(target);
  Call call(self, arguments);
  call.borrow(source);
  call.borrow(target);
  const auto indices = [&call](const Maybe& given) -> std::optional<Input> {
    if (!given) {
      return std::nullopt;
    }
    call.borrow(*given);
    return Operand(*given).input();
  };
  const RowIndices rows{indices(source_rows), indices(out_rows)};
  call.run([&](Engine& engine, const CallOptions& how) {
    engine.copy_rows(in.input(), out.output(in), rows, how);
  });
}

}  // namespace

void bind_transfers(nb::class_<PyEngine>& engine) {
  using namespace nb::literals;
  engine.def("transfer", transfer, "data"_a, "form"_a, "to"_a, "call"_a)
      .def("transfer_into", transfer_into, "data"_a, "out"_a, "form"_a, "to"_a, "call"_a)
      .def("download_async", download_async, "data"_a, "out"_a.none(), "form"_a, "call"_a)
      .def("download_many_async", download_many_async, "arrays"_a, "out"_a, "name_of"_a, "call"_a)
      .def("copy_rows", copy_rows, "source"_a, "out"_a, "source_rows"_a.none(), "out_rows"_a.none(),
           "call"_a)
      .def("upload_many", upload_many, "arrays"_a, "convert"_a, "dtype"_a.none(), "name_of"_a,
           "call"_a)
      .def("upload_many_into", upload_many_into, "arrays"_a, "out"_a, "name_of"_a, "call"_a)
      .def("download_many", download_many, "arrays"_a, "out"_a.none(), "dtype"_a.none(),
           "name_of"_a, "call"_a);
}

}  // namespace gpuferry::python
