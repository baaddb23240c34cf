#include "tools/python/binding/call.hpp"

#include "tools/python/binding/device_array.hpp"
#include "tools/python/binding/dlpack.hpp"
#include "tools/python/binding/numpy.hpp"

namespace gpuferry::python {
namespace {

/// Null where the last call has left no report, so that `gpuferry::last_run` knows of it.
thread_local std::shared_ptr<const RunReport> last_report;

CallOptions placed(const CallArguments& arguments) {
  return {.device = nb::cast<std::string>(arguments[0]),
          .stream = stream_at(nb::cast<std::uintptr_t>(arguments[1]))};
}

CallOptions following(CallOptions options, std::vector<LibraryStream> streams) {
  if (!streams.empty()) {
    options.library_streams = [now = std::move(streams)] { return now; };
  }
  return options;
}

}  // namespace

std::optional<RunReport> last_run_of_thread() { return last_report ? *last_report : last_run(); }

void keep_report(PyEngine& engine, RunReport report) {
  if (!report.device.empty()) {
    engine.last_run = last_report = std::make_shared<const RunReport>(std::move(report));
  }
}

CallOptions call_options(const CallArguments& arguments) {
  return following(placed(arguments), library_streams(arguments[2]));
}

CallOptions torch_options(std::string_view device, int gpu) {
  if (gpu < 0) {
    return following({.device = std::string(device)}, streams_beside_torch(gpu));
  }
  return following({.device = "cuda:" + std::to_string(gpu), .stream = current_torch_stream(gpu)},
                   streams_beside_torch(gpu));
}

CallOptions loader_options(const CallArguments& arguments) {
  CallOptions options = placed(arguments);
  options.library_streams = live_library_streams(arguments);
  return options;
}

CallOptions watched(CallOptions options, RunReport& report) {
  options.progress = [](const Progress& /*progress*/) { check_signals(); };
  options.report = &report;
  return options;
}

void warn_of(const std::vector<std::string>& notes) {
  if (!notes.empty()) {
    nb::module_::import_("gpuferry._arguments").attr("warn_of")(to_texts(notes));
  }
}

Call::Call(PyEngine& owner, const CallArguments& arguments)
    : Call(owner, call_options(arguments), nb::handle(arguments[4]).is(Py_True)) {}

Call::Call(PyEngine& owner, CallOptions options, bool non_blocking)
    : owner_(owner), options_(watched(std::move(options), report_)) {
  if (non_blocking) {
    options_.non_blocking = true;
    expect_work_in_flight();
  }
}

Call::~Call() {
  options_.owner.reset();
  Borrowed::release_returned();
}

void Call::expect_work_in_flight() {
  const auto owner = std::make_shared<Borrowed>();
  borrowed_ = owner.get();
  options_.owner = owner;
}

// A DeviceArray's own ready event guards its memory. So does the stream of a tensor on a GPU, as
// for PyTorch's own calls.
void Call::borrow(nb::handle operand) {
  if (borrowed_ == nullptr || nb::isinstance<PyDeviceArray>(operand)) {
    return;
  }
  if (!is_tensor(operand)) {
    borrowed_->add(operand);
  } else if (import_dlpack(operand).gpu < 0) {
    borrow_storage(operand);
  }
}

void Call::borrow_storage(nb::handle tensor) {
  static const nb::handle untyped_storage = PyUnicode_InternFromString("untyped_storage");
  if (borrowed_ != nullptr) {
    borrowed_->add(tensor.attr(untyped_storage)());
  }
}

void Call::finish() {
  if (options_.report == nullptr) {
    last_report.reset();
    return;
  }
  const bool has_notes = warns_ && !report_.notes.empty();
  const std::vector<std::string> notes =
      has_notes ? to_lines(report_.notes, Caller::python) : std::vector<std::string>();
  keep_report(owner_, std::move(report_));
  warn_of(notes);
}

nb::object Call::result(Array array) {
  return array.place() == Place::host ? to_python(std::move(array).host())
                                      : to_python(std::move(array).device());
}

nb::str to_text(std::string_view bytes) {
  PyObject* text =
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "surrogateescape");
  if (text == nullptr) {
    throw nb::python_error();
  }
  return nb::steal<nb::str>(text);
}

nb::list to_texts(const Columns& names) {
  nb::list texts;
  for (const std::string& name : names) {
    texts.append(to_text(name));
  }
  return texts;
}

}  // namespace gpuferry::python
