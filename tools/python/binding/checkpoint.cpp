#include "tools/python/binding/checkpoint.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "engine/core/dtype_traits.hpp"
#include "tools/python/binding/call.hpp"
#include "tools/python/binding/module.hpp"
#include "tools/python/binding/numpy.hpp"
#include "tools/python/binding/operand.hpp"
#include "tools/python/binding/parquet.hpp"
#include "tools/python/binding/task.hpp"

namespace gpuferry::python {
namespace {

/// Far beyond any axis, and safe to add to an extent.
constexpr Py_ssize_t max_index = Py_ssize_t{1} << 62U;

/// `number` is `part` or one of its bounds.
std::int64_t index_in(nb::handle name, nb::handle part, nb::handle number) {
  if (!PyLong_CheckExact(number.ptr()) &&
      (PyBool_Check(number.ptr()) || PyIndex_Check(number.ptr()) == 0 ||
       nb::cast<int>(nb::getattr(number, "ndim", nb::int_(0))) != 0)) {
    throw nb::type_error(
        nb::str("the slice of {!r} has {!r}. Give integers, slices of them and ... only.")
            .format(name, part)
            .c_str());
  }
  const Py_ssize_t index = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (index == -1 && PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  return std::clamp(index, -max_index, max_index);
}

/// `key` is a basic index, as NumPy takes it.
std::vector<Slice> slices_of(nb::handle name, nb::handle key) {
  static const std::array<nb::handle, 3> fields{PyUnicode_InternFromString("start"),
                                                PyUnicode_InternFromString("stop"),
                                                PyUnicode_InternFromString("step")};
  std::vector<Slice> slices;
  for (const nb::handle part :
       PyTuple_CheckExact(key.ptr()) ? nb::tuple(key) : nb::make_tuple(key)) {
    const auto bound = [&](nb::handle field) {
      const nb::object number = part.attr(field);
      return number.is_none() ? std::nullopt : std::optional(index_in(name, part, number));
    };
    if (nb::isinstance<nb::slice>(part)) {
      slices.push_back({bound(fields[0]), bound(fields[1]), bound(fields[2]).value_or(1)});
    } else {
      slices.push_back(part.is(Py_Ellipsis) ? Slice::ellipsis()
                                            : Slice::at(index_in(name, part, part)));
    }
  }
  return slices;
}

/// The only array if it has no name, else a dict. `value_of` makes the Python object for each.
template <class Loaded, class ValueOf>
nb::object by_name(std::vector<Loaded> loaded, const ValueOf& value_of) {
  nb::dict arrays;
  for (Loaded& each : loaded) {
    nb::object array = value_of(each);
    if (!each.name) {
      return array;
    }
    arrays[to_text(*each.name)] = array;
  }
  return arrays;
}

/// The results are `DeviceArray`s, or else the `tensors` that it has had allocated.
nb::object load(PyEngine& self, const nb::list& names, NewTensors* tensors,
                const Selection& selection, const CallArguments& arguments) {
  const Paths paths = paths_of(names);
  const LoadOptions options = load_options(selection);
  Call call(self, arguments);
  if (tensors == nullptr) {
    return by_name(call.run([&](Engine& engine, const CallOptions& how) {
      return engine.load(paths, options, how);
    }),
                   [](NamedArray& each) { return Call::result(std::move(each.array)); });
  }
  return by_name(call.run([&](Engine& engine, const CallOptions& how) {
    return engine.load(paths, tensors->factory(), options, how);
  }),
                 [tensors](const NamedAllocation& each) { return tensors->made()[each.index]; });
}

/// `targets` has pairs of a name and an operand.
void load_into(PyEngine& self, const nb::list& names, const nb::list& targets,
               const Selection& selection, bool strict, const CallArguments& arguments) {
  const Paths paths = paths_of(names);
  const LoadOptions options = load_options(selection, strict);
  std::vector<NamedOutput> outputs;
  for (const nb::handle target : targets) {
    const Operand out(nb::object{target[1]});
    outputs.push_back({nb::cast<std::string>(target[0]), out.output(out)});
  }
  Call(self, arguments).run([&](Engine& engine, const CallOptions& how) {
    engine.load(paths, outputs, options, how);
  });
}

/// Packed values go by their own name, and not by that of the bytes which they are shared as.
nb::object stored_dtype(DType dtype) {
  return detail::shared_dtype(dtype) == dtype ? dtype_or_name(dtype) : to_text(name_of(dtype));
}

FileInfo inspect_any(nb::handle data) {
  if (nb::isinstance<PySource>(data)) {
    const std::shared_ptr<Source>& source = nb::cast<const PySource&>(data).pointer();
    return without_gil([&] { return inspect(source); });
  }
  const Paths paths = paths_of(nb::cast<nb::list>(data));
  const LoadOptions options{.open = {.parquet = pyarrow_backend()}};
  return without_gil([&] { return inspect(paths, options); });
}

/// A tuple for each entry, the metadata, and the notes.
nb::tuple inspect_files(nb::handle data) {
  const FileInfo info = inspect_any(data);
  nb::list entries;
  for (const FileEntry& entry : info.entries) {
    entries.append(nb::make_tuple(to_text(entry.name), entry.shape,
                                  entry.dtype ? stored_dtype(*entry.dtype) : nb::none(),
                                  entry.bytes, entry.tied_to));
  }
  return nb::make_tuple(entries, info.metadata, to_texts(to_lines(info.notes, Caller::python)));
}

/// `operands` has pairs of a name and an operand. Returns a task if it does not wait.
nb::object save(PyEngine& self, const nb::list& operands, nb::handle path, Metadata metadata,
                Name shard_size, bool waits, const CallArguments& arguments) {
  std::vector<NamedInput> arrays;
  for (const nb::handle operand : operands) {
    arrays.push_back({nb::cast<std::string>(operand[0]), Operand(nb::object{operand[1]}).input()});
  }
  const std::filesystem::path target = path_of(path);
  const SaveOptions options{std::move(metadata), parsed(shard_size, parse_size)};
  Call call(self, arguments);
  if (waits) {
    call.run(
        [&](Engine& engine, const CallOptions& how) { engine.save(arrays, target, options, how); });
    return nb::none();
  }
  return nb::cast(PyTask(call.run([&](Engine& engine, const CallOptions& how) {
    return make_task(engine.save_async(arrays, target, options, how));
  })));
}

}  // namespace

LoadOptions load_options(const Selection& selection, bool strict) {
  const auto& [dtype, columns, slices] = selection;
  LoadOptions options{.dtype = parsed(dtype, parse_dtype),
                      .columns = columns,
                      .open = {.parquet = pyarrow_backend()},
                      .strict = strict};
  for (const auto [key, index] : slices) {
    const nb::str name(key);
    options.slices[nb::cast<std::string>(name)] = slices_of(name, index);
  }
  return options;
}

void bind_checkpoint(nb::module_& module, nb::class_<PyEngine>& engine) {
  using namespace nb::literals;
  module.def("inspect", inspect_files, "data"_a);
  engine.def("load", load, "paths"_a, "tensors"_a.none(), "selection"_a, "call"_a)
      .def("load_into", load_into, "paths"_a, "out"_a, "selection"_a, "strict"_a, "call"_a)
      .def("save", save, "arrays"_a, "path"_a, "metadata"_a, "shard_size"_a.none(), "waits"_a,
           "call"_a);
}

}  // namespace gpuferry::python
