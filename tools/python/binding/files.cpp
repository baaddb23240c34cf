#include <nanobind/stl/vector.h>

#include "engine/io/formats.hpp"
#include "gpuferry/arrow.hpp"
#include "gpuferry/subset.hpp"
#include "tools/python/binding/call.hpp"
#include "tools/python/binding/module.hpp"
#include "tools/python/binding/operand.hpp"
#include "tools/python/binding/parquet.hpp"

namespace gpuferry::python {
namespace {

using namespace nb::literals;

char letter_of(std::string_view text) { return text.at(0); }

PySource open_files(const nb::list& names, const nb::kwargs& given) {
  const Paths paths = paths_of(names);
  OpenOptions options{.parquet = pyarrow_backend()};
  read_option(given, "delimiter", options.text.delimiter, letter_of);
  read_option(given, "decimal", options.text.decimal, letter_of);
  read_option(given, "header", options.text.header);
  read_option(given, "skip_rows", options.text.skip_rows);
  read_option(given, "na", options.text.na);
  read_option(given, "encoding", options.text.encoding);
  read_option(given, "drop_empty_rows", options.text.drop_empty_rows);
  read_option(given, "no_quotes", options.text.no_quotes);
  read_option(given, "escape", options.text.escape, letter_of);
  read_option(given, "verbatim", options.text.verbatim);
  read_option(given, "array", options.array);
  if (!given["dtype"].is_none()) {
    RawOptions& raw = options.raw.emplace();
    read_option(given, "dtype", raw.dtype, parse_dtype);
    read_option(given, "shape", raw.shape);
    read_option(given, "offset", raw.offset);
  }
  return PySource(without_gil([&] { return open(paths, options); }));
}

auto names_in(Columns ArrayInfo::* field) {
  return [field](const PySource& self) {
    const Columns names = without_gil([&self] { return self->info(); }).*field;
    for (const std::string& name : names) {
      if (!nb::steal(PyUnicode_DecodeUTF8(name.data(), std::ssize(name), nullptr))) {
        PyErr_Clear();
        throw Error(ErrorKind::data, self->name() +
                                         ": a column's name is not UTF-8. Name the "
                                         "file's encoding, as in encoding=\"cp1252\".");
      }
    }
    return to_texts(names);
  };
}

PySource rows_of_source(const PySource& self, nb::handle rows) {
  if (!nb::isinstance<nb::slice>(rows)) {
    throw nb::type_error(
        "a source takes a range of rows, as in source[10:20]. To choose columns, give the call "
        "columns=.");
  }
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(rows.ptr(), &start, &stop, &step) != 0) {
    throw nb::python_error();
  }
  if (step != 1) {
    throw nb::value_error("a range of a source's rows takes no step. For a sample, use split.");
  }
  const auto end = stop == PY_SSIZE_T_MAX ? std::nullopt : std::optional<std::int64_t>(stop);
  return PySource(without_gil([&] { return slice(self.pointer(), start, end); }));
}

nb::tuple split_source(const PySource& self, double fraction, nb::handle seed) {
  const std::uint64_t bits = PyLong_AsUnsignedLongLongMask(seed.ptr());
  if (PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  auto [first, second] = without_gil([&] { return split(self.pointer(), fraction, bits); });
  return nb::make_tuple(PySource(std::move(first)), PySource(std::move(second)));
}

constexpr const char* split_doc = R"(Return about `fraction` of its rows, and all the others.

A row's side follows from `fraction`, `seed` and its position in the source, so it is the same on
every device and rank, and stays when rows are added at the end. Each part keeps its rows' order.

>>> np.save("rows.npy", np.arange(1000))
>>> train, valid = gf.open("rows.npy").split(0.9)
>>> len(gf.load(train)) + len(gf.load(valid))
1000
)";

constexpr const char* source_doc = R"(Files that `gf.open` has opened. Any call takes it as `data`.

>>> _ = Path("pets.csv").write_text("name,age,weight\nRex,3,20.5\n")
>>> pets = gf.open("pets.csv")
>>> pets.names, pets.skipped
(['age', 'weight'], ['name'])

`source[a:b]` is a range of its rows, as a source.
)";

/// The rows of the table of formats whose files can hold data.
nb::list data_formats() {
  using enum detail::NameKind;
  nb::list rows;
  for (const detail::FileFormat& format : detail::file_formats()) {
    if (format.kind == array || format.kind == table || format.kind == plain) {
      nb::list extensions;
      for (const std::string_view extension : format.extensions) {
        extensions.append(extension);
      }
      rows.append(nb::make_tuple(format.name, nb::tuple(extensions), format.kind != array,
                                 format.kind != plain, format.id.has_value()));
    }
  }
  return rows;
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<PySource>(module, "Source", source_doc, nb::is_final())
      .def_prop_ro("names", names_in(&ArrayInfo::column_names),
                   "Of the numeric columns. Empty if they have none.")
      .def_prop_ro("skipped", names_in(&ArrayInfo::skipped_columns),
                   "The names of a table's other columns.")
      .def("__getitem__", rows_of_source, "A range of its rows, as a source.")
      .def("split", split_source, "fraction"_a, "seed"_a = 0, split_doc)
      .def("__repr__",
           [](const PySource& self) {
             return nb::str("Source({!r})").format(to_text(self->name()));
           })
      .attr("__iter__") = nb::none();  // Python would iterate by `__getitem__`.
  module.def("open", open_files);
  module.def("data_formats", data_formats);
  module.def("set_verbatim", [](const PySource& table) { set_verbatim(*table.pointer()); });
  module.def("open_for", [](const nb::list& names, nb::handle output) {
    const Paths paths = paths_of(names);
    const OpenOptions options{.parquet = pyarrow_backend(), .output = path_of(output)};
    return PySource(without_gil([&] { return open(paths, options); }));
  });
}

}  // namespace gpuferry::python
