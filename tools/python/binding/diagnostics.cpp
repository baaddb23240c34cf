#include <array>
#include <filesystem>
#include <utility>

#include "tools/python/binding/call.hpp"
#include "tools/python/binding/module.hpp"

namespace gpuferry::python {
namespace {

/// Binds a struct whose fields can be read, and which prints as a dataclass does.
template <class T, class... Fields>
nb::class_<T> bind_record(nb::module_& module, const char* name, const char* doc,
                          std::pair<const char*, Fields T::*>... fields) {
  nb::class_<T> record(module, name, doc, nb::is_final());
  (record.def_ro(fields.first, fields.second), ...);
  record.def("__repr__", [name, names = std::array{fields.first...}](nb::handle self) {
    nb::list parts;
    for (const char* field : names) {
      parts.append(nb::str("{}={!r}").format(field, self.attr(field)));
    }
    return nb::str("{}({})").format(name, nb::str(", ").attr("join")(parts));
  });
  return record;
}

void bind_reports(nb::module_& module) {
  using std::pair;
  bind_record(
      module, "RunReport", "What a call moved, how, and what limited it.",
      pair{"device", &RunReport::device}, pair{"path", &RunReport::path},
      pair{"bytes", &RunReport::bytes}, pair{"wire_bytes", &RunReport::wire_bytes},
      pair{"seconds", &RunReport::seconds}, pair{"limited_by", &RunReport::limited_by},
      pair{"source_seconds", &RunReport::source_seconds},
      pair{"upload_seconds", &RunReport::upload_seconds},
      pair{"compute_seconds", &RunReport::compute_seconds},
      pair{"download_seconds", &RunReport::download_seconds},
      pair{"sink_seconds", &RunReport::sink_seconds},
      pair{"setup_seconds", &RunReport::setup_seconds},
      pair{"gpu_seconds", &RunReport::gpu_seconds}, pair{"wait_seconds", &RunReport::wait_seconds},
      pair{"stall_seconds", &RunReport::stall_seconds}, pair{"link_use", &RunReport::link_use},
      pair{"overlap", &RunReport::overlap}, pair{"threads", &RunReport::threads},
      pair{"peak_device_bytes", &RunReport::peak_device_bytes},
      pair{"gpu_blocks", &RunReport::gpu_blocks}, pair{"host_blocks", &RunReport::host_blocks})
      .def_prop_ro("missing", [](const RunReport& report) { return to_texts(report.missing); })
      .def_prop_ro("unexpected",
                   [](const RunReport& report) { return to_texts(report.unexpected); })
      .def_prop_ro("notes",
                   [](const RunReport& report) {
                     nb::list notes;
                     for (const Message& note : report.notes) {
                       notes.append(to_text(note.text(Caller::python)));
                     }
                     return notes;
                   })
      .def("__str__", [](const RunReport& report) { return to_string(report); });
  bind_record(module, "MemoryUse", "An engine's memory, in bytes.",
              pair{"host_working", &MemoryUse::host_working},
              pair{"host_working_peak", &MemoryUse::host_working_peak},
              pair{"host_idle", &MemoryUse::host_idle}, pair{"pinned", &MemoryUse::pinned},
              pair{"device_working", &MemoryUse::device_working},
              pair{"device_working_peak", &MemoryUse::device_working_peak},
              pair{"device_in_use", &MemoryUse::device_in_use},
              pair{"device_idle", &MemoryUse::device_idle});
  bind_record(module, "GpuInfo", "A usable GPU.", pair{"device", &GpuInfo::device},
              pair{"product", &GpuInfo::product}, pair{"memory", &GpuInfo::memory},
              pair{"uuid", &GpuInfo::uuid}, pair{"pci_address", &GpuInfo::pci_address});
  bind_record(module, "Forecast", "A job's times in one state of the process, and what auto takes.",
              pair{"device", &Forecast::device}, pair{"threads", &Forecast::threads},
              pair{"cpu_seconds", &Forecast::cpu_seconds},
              pair{"streamed_seconds", &Forecast::streamed_seconds},
              pair{"gpu_from_bytes", &Forecast::gpu_from_bytes},
              pair{"gpu_below_bytes", &Forecast::gpu_below_bytes});
  bind_record(module, "GpuForecast", "What a plan says of the GPU alone.",
              pair{"info", &GpuForecast::info}, pair{"start_seconds", &GpuForecast::start_seconds},
              pair{"resident_seconds", &GpuForecast::resident_seconds},
              pair{"upload_seconds", &GpuForecast::upload_seconds},
              pair{"kernel_seconds", &GpuForecast::kernel_seconds},
              pair{"overlap_gain", &GpuForecast::overlap_gain});
  bind_record(module, "Plan", "A job's predicted times.", pair{"bytes", &Plan::bytes},
              pair{"warm", &Plan::warm}, pair{"fresh", &Plan::fresh}, pair{"gpu", &Plan::gpu},
              pair{"omits_decoding", &Plan::omits_decoding});
  module.def("last_run", last_run_of_thread);
}

using TracePath = std::optional<nb::bytes>;

std::optional<std::filesystem::path> trace_path(const TracePath& path) {
  return path ? std::optional<std::filesystem::path>(std::string(path->c_str(), path->size()))
              : std::nullopt;
}

Plan plan_of(PyEngine& self, const Maybe& data, std::size_t bytes, std::string_view planned,
             std::string_view method, std::string_view to, bool pinned,
             std::optional<double> kernel_seconds, const CallArguments& arguments) {
  const PlanOptions options{parse_planned_call(planned), parse_method(method), parse_place(to),
                            pinned, kernel_seconds};
  std::optional<Operand> in;
  if (data) {
    in.emplace(*data);
  }
  return Call(self, arguments).run([&](Engine& engine, const CallOptions& how) {
    return in ? engine.plan(in->input(), options, how) : engine.plan(bytes, options, how);
  });
}

}  // namespace

void bind_diagnostics(nb::module_& module, nb::class_<PyEngine>& engine) {
  using namespace nb::literals;
  bind_reports(module);
  nb::class_<Trace>(module, "Trace", nb::is_final())
      .def(
          "__init__",
          [](Trace* self, const TracePath& timeline, const TracePath& report) {
            new (self) Trace({trace_path(timeline), trace_path(report)});
          },
          "timeline"_a.none(), "report"_a.none())
      .def("finish", [](Trace& self) { without_gil([&self] { self.finish(); }); });
  engine.def("plan", plan_of, "data"_a.none(), "bytes"_a, "planned"_a, "method"_a, "to"_a,
             "pinned"_a, "kernel_seconds"_a.none(), "call"_a);
  engine.def("calibrate", [](PyEngine& self, const CallArguments& arguments) {
    Call(self, arguments).run([](Engine& native, const CallOptions& how) {
      native.calibrate(how);
    });
  });
}

}  // namespace gpuferry::python
