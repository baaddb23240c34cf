#include "tools/python/binding/parquet.hpp"

#include <nanobind/stl/vector.h>

#include <cstdint>
#include <string>

#include "gpuferry/error.hpp"
#include "tools/python/binding/gil.hpp"

// The Parquet back end, over the classes of gpuferry._parquet.

namespace gpuferry::python {
namespace {

/// pyarrow's faults become the engine's, which names the file. A missing pyarrow and Ctrl-C stay
/// what they are.
void call_pyarrow(const std::function<void()>& code) {
  const auto translating = [&code] {
    try {
      code();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception) || error.matches(PyExc_ImportError)) {
        throw;
      }
      const nb::object text = nb::str(error.value()).attr("encode")("utf-8", "replace");
      // pyarrow raises OSError for a damaged page too, but gives it no number.
      if (int number = 0;
          error.matches(PyExc_OSError) && nb::try_cast(error.value().attr("errno"), number)) {
        throw Error(ErrorKind::io, nb::borrow<nb::bytes>(text).c_str(), number);
      }
      throw Error(error.matches(PyExc_MemoryError) ? ErrorKind::memory : ErrorKind::data,
                  nb::borrow<nb::bytes>(text).c_str());
    }
  };
  if (!through_gate([&translating] { with_gil(translating); })) {
    throw Error(ErrorKind::cancelled, "Python is exiting");
  }
}

std::uintptr_t address_of(const void* arrow_struct) {
  return reinterpret_cast<std::uintptr_t>(arrow_struct);
}

/// A Python object that any thread may make and drop.
class PyarrowObject {
 public:
  explicit PyarrowObject(const std::function<nb::object()>& make) {
    call_pyarrow([&] { object_ = make().release(); });
  }
  PyarrowObject(const PyarrowObject&) = delete;
  PyarrowObject& operator=(const PyarrowObject&) = delete;
  ~PyarrowObject() {
    through_gate([this] { with_gil([this] { object_.dec_ref(); }); });
  }

  const nb::handle* operator->() const noexcept { return &object_; }

 private:
  nb::handle object_;
};

nb::object parquet_class(const char* name) {
  return nb::module_::import_("gpuferry._parquet").attr(name);
}

class PyarrowBatches final : public detail::ParquetBatches {
 public:
  explicit PyarrowBatches(const std::function<nb::object()>& make) : iterator_(make) {}

  // The workers take turns here, so no Python code runs.
  bool next(ArrowArray* batch) override {
    bool has_next = false;
    call_pyarrow([&] {
      if (const nb::object item = nb::steal(PyIter_Next(iterator_->ptr()))) {
        item.attr("_export_to_c")(address_of(batch));
        has_next = true;
      } else if (PyErr_Occurred() != nullptr) {
        throw nb::python_error();
      }
    });
    return has_next;
  }

 private:
  PyarrowObject iterator_;
};

class PyarrowReader final : public detail::ParquetReader {
 public:
  PyarrowReader(int descriptor, std::int64_t batch_rows, detail::Int96Unit unit)
      : reader_([=] {
          return parquet_class("Reader")(descriptor,
                                         unit == detail::Int96Unit::nanoseconds ? "ns" : "us");
        }),
        batch_rows_(batch_rows) {}

  void export_schema(ArrowSchema* schema) override {
    call_pyarrow([&] { reader_->attr("export_schema")(address_of(schema)); });
  }

  std::string annotation(int leaf) override {
    std::string name;
    call_pyarrow([&] { name = nb::str(reader_->attr("annotation")(leaf)).c_str(); });
    return name;
  }

  std::int64_t longest_repeat(int group, int leaf) override {
    std::int64_t bytes = 0;
    call_pyarrow(
        [&] { bytes = nb::cast<std::int64_t>(reader_->attr("longest_repeat")(group, leaf)); });
    return bytes;
  }

  void set_batch_rows(std::int64_t rows) override { batch_rows_ = rows; }

  std::unique_ptr<detail::ParquetBatches> read(int group, const std::vector<int>& leaves) override {
    return std::make_unique<PyarrowBatches>(
        [&] { return reader_->attr("read")(batch_rows_, std::vector{group}, leaves); });
  }

 private:
  PyarrowObject reader_;
  std::int64_t batch_rows_;
};

class PyarrowWriter final : public detail::ParquetWriter {
 public:
  explicit PyarrowWriter(ArrowSchema* schema)
      : writer_([=] { return parquet_class("Writer")(address_of(schema)); }) {}

  std::size_t add(ArrowArray* batch) override {
    std::size_t bytes = 0;
    call_pyarrow([&] { bytes = nb::cast<std::size_t>(writer_->attr("add")(address_of(batch))); });
    return bytes;
  }

  void flush(bool is_last, const Emit& emit) override {
    const auto emit_buffer = [&emit](nb::handle data) {
      Py_buffer view;
      if (PyObject_GetBuffer(data.ptr(), &view, PyBUF_SIMPLE) != 0) {
        throw nb::python_error();
      }
      const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> held(&view, PyBuffer_Release);
      without_gil([&] {
        emit({static_cast<const std::byte*>(view.buf), static_cast<std::size_t>(view.len)});
      });
    };
    call_pyarrow([&] { writer_->attr("flush")(is_last, nb::cpp_function(emit_buffer)); });
  }

 private:
  PyarrowObject writer_;
};

class PyarrowBackend final : public detail::ParquetBackend {
 public:
  std::unique_ptr<detail::ParquetReader> open(int descriptor, std::int64_t batch_rows,
                                              detail::Int96Unit unit) override {
    return std::make_unique<PyarrowReader>(descriptor, batch_rows, unit);
  }

  std::unique_ptr<detail::ParquetWriter> create(ArrowSchema* schema) override {
    return std::make_unique<PyarrowWriter>(schema);
  }
};

}  // namespace

std::shared_ptr<detail::ParquetBackend> pyarrow_backend() {
  return std::make_shared<PyarrowBackend>();
}

}  // namespace gpuferry::python
