#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "gpuferry/gpuferry.hpp"
#include "tools/python/binding/gil.hpp"
#include "tools/python/binding/operand.hpp"
#include "tools/python/binding/streams.hpp"
#include "tools/python/binding/task.hpp"

namespace gpuferry::python {

/// What `gpuferry._arguments.call_arguments` returns: `device=`, the handle of `stream=`, the
/// producers of the call's operands, the stream's object, and `non_blocking=`.
using CallArguments = nb::tuple;

struct PyEngine {
  Shared<Engine> engine;
  std::shared_ptr<const RunReport> last_run{};
};

/// Of the last call that this thread made, on any engine.
[[nodiscard]] std::optional<RunReport> last_run_of_thread();

/// A copy for Python, or None.
[[nodiscard]] inline std::optional<RunReport> copy_of(
    const std::shared_ptr<const RunReport>& report) {
  return report ? std::optional(*report) : std::nullopt;
}

void keep_report(PyEngine& engine, RunReport report);

/// Where a call runs, and the streams that it follows as they are now.
[[nodiscard]] CallOptions call_options(const CallArguments& arguments);

/// For a call of `gpuferry.torch` on this GPU, which follows PyTorch's current stream there. With
/// -1 it runs on the device of that name.
[[nodiscard]] CallOptions torch_options(std::string_view device, int gpu);

/// For a loader, which looks at the streams again as it goes.
[[nodiscard]] CallOptions loader_options(const CallArguments& arguments);

/// Adds that it stops on Ctrl-C, and fills in `report`.
[[nodiscard]] CallOptions watched(CallOptions options, RunReport& report);

using Columns = std::vector<std::string>;

/// A `UserWarning` for each. It throws if warnings are errors.
void warn_of(const std::vector<std::string>& notes);

/// None stands for an operand that was not given.
using Maybe = std::optional<nb::object>;

/// One call of the engine from Python: it releases the GIL, stops on Ctrl-C and keeps its report.
class Call {
 public:
  Call(PyEngine& owner, const CallArguments& arguments);
  Call(PyEngine& owner, CallOptions options, bool non_blocking);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// For a call whose work may outlive it although it is not `non_blocking`.
  void expect_work_in_flight();
  /// Keeps the memory of an operand's object alive for as long as such work uses it.
  void borrow(nb::handle operand);
  /// The same for a tensor on the host, which may get other memory, as in `p.data = upload(p)`.
  void borrow_storage(nb::handle tensor);

  /// Returns what `code(engine, options)` does.
  template <class Code>
  auto run(Code code) {
    const auto bound = [&] { return code(*owner_.engine, options_); };
    if constexpr (std::is_void_v<decltype(bound())>) {
      without_gil(bound);
      finish();
    } else {
      auto result = without_gil(bound);
      finish();
      return result;
    }
  }

  /// The same for code that returns a `Task`. It throws what has kept that from being queued.
  template <class Code>
  PyTask queue(Code code) {
    return PyTask(run([&](Engine& engine, const CallOptions& how) {
      auto task = make_task(code(engine, how));
      if (report_.device.empty()) {
        task->take();
      }
      return task;
    }));
  }

  /// Returns the array that `code(engine, options, input)` does. With a target it calls
  /// `code(engine, options, input, output)` instead, and returns None.
  template <class Code>
  nb::object produce(nb::handle data, const Maybe& target, Code code) {
    const Operand in(data);
    borrow(data);
    if (!target) {
      return result(run(
          [&](Engine& engine, const CallOptions& how) { return code(engine, how, in.input()); }));
    }
    const Operand out(*target);
    borrow(*target);
    run([&](Engine& engine, const CallOptions& how) {
      code(engine, how, in.input(), out.output(in));
    });
    return nb::none();
  }

  /// For a call of microseconds that has no notes: `last_run()` works its report out, if it is
  /// asked.
  void leave_no_report() noexcept { options_.report = nullptr; }

  /// For a part of a job, whose notes the whole reports.
  void keep_silent() noexcept { warns_ = false; }

  [[nodiscard]] static nb::object result(Array array);

 private:
  void finish();

  PyEngine& owner_;
  bool warns_ = true;
  RunReport report_;
  CallOptions options_;
  Borrowed* borrowed_ = nullptr;  ///< The options own it.
};

/// For `ManyOptions::name_of`, which only an error calls. `name_of` returns a Python string.
template <class NameOf>
[[nodiscard]] auto named_in_python(NameOf name_of) {
  return [name_of](std::size_t index) {
    std::string name;
    with_gil([&] { name = nb::cast<std::string>(name_of(index)); });
    return name;
  };
}

using Name = std::optional<std::string_view>;

template <class Parse>
auto parsed(Name name, Parse parse) {
  return name ? std::optional(parse(*name)) : std::nullopt;
}

using Bounds = std::optional<std::pair<double, double>>;

[[nodiscard]] inline std::optional<Range> range_of(Bounds bounds) {
  return bounds ? std::optional(Range{bounds->first, bounds->second}) : std::nullopt;
}

/// Copies a keyword option into its field of an options struct. None leaves the field's default.
///
/// The Python signature declares and documents such an option, and one call of this takes it over.
/// Calls that take only microseconds have positional arguments instead, which cost less.
template <class T>
void read_option(const nb::kwargs& options, const char* name, T& field) {
  const nb::object value = options[name];
  if (!value.is_none() && !nb::try_cast(value, field)) {
    throw nb::type_error(nb::str("{} cannot be {!r}.").format(name, value).c_str());
  }
}

/// The same for an option that Python gives as a `Given`, from which `parse` makes the field.
template <class Given = std::string, class T, class Parse>
void read_option(const nb::kwargs& options, const char* name, T& field, Parse parse) {
  std::optional<Given> given;
  read_option(options, name, given);
  if (given) {
    field = parse(*given);
  }
}

/// For text from a file or a path, which need not be UTF-8.
[[nodiscard]] nb::str to_text(std::string_view bytes);
[[nodiscard]] nb::list to_texts(const Columns& names);

[[nodiscard]] inline nb::bytes to_state(std::span<const std::byte> bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

[[nodiscard]] inline std::span<const std::byte> bytes_in(const nb::bytes& state) {
  return {static_cast<const std::byte*>(state.data()), state.size()};
}

/// For a class with `to_bytes` and `from_bytes`.
template <class T>
nb::class_<T> picklable(nb::class_<T> type) {
  return type.def("__getstate__", [](const T& self) { return to_state(self.to_bytes()); })
      .def("__setstate__",
           [](T& self, const nb::bytes& state) { new (&self) T(T::from_bytes(bytes_in(state))); });
}

}  // namespace gpuferry::python
