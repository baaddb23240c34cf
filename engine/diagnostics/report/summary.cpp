#include "engine/diagnostics/report/summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "gpuferry/options.hpp"

namespace gpuferry::detail {

std::vector<Stage> stages_of(const RunReport& report) {
  std::vector<Stage> stages{{"source", report.source_seconds},
                            {"upload", report.upload_seconds},
                            {"compute", report.compute_seconds},
                            {"download", report.download_seconds},
                            {"sink", report.sink_seconds}};
  std::erase_if(stages, [](const Stage& stage) { return stage.seconds <= 0; });
  stages.push_back({"setup", report.setup_seconds});
  return stages;
}

std::vector<std::pair<std::string_view, std::string>> figures_of(const RunReport& report) {
  std::vector<std::pair<std::string_view, std::string>> figures;
  if (report.wire_bytes > 0) {
    figures.emplace_back("wire", format_size(report.wire_bytes));
  }
  // One small copy is not timed.
  if (report.link_use > 0) {
    figures.emplace_back("link use", percent_of(report.link_use, 1));
    figures.emplace_back("stalls", format_duration(report.stall_seconds));
  }
  if (report.device != "cpu") {
    figures.emplace_back("GPU busy", percent_of(report.gpu_seconds, report.seconds));
  }
  if (report.wait_seconds > 0) {
    figures.emplace_back("behind earlier work", format_duration(report.wait_seconds));
  }
  if (report.device != "cpu" && report.peak_device_bytes > 0) {
    figures.emplace_back("peak scratch", format_size(report.peak_device_bytes));
  }
  if (report.host_blocks > 0) {
    figures.emplace_back(
        "blocks left to the host",
        fmt::format("{} of {}", report.host_blocks, report.host_blocks + report.gpu_blocks));
  }
  figures.emplace_back("overlap", percent_of(report.overlap, 1));
  return figures;
}

std::string rate_text(std::uint64_t bytes, double seconds) {
  const double rate = rate_of(bytes, seconds);
  return rate < 1e6 ? "under 1 MB/s" : format_rate(rate);
}

std::string percent_of(double part, double whole) {
  return fmt::format("{:.0f}%", whole > 0 ? 100 * part / whole : 0);
}

}  // namespace gpuferry::detail

namespace gpuferry {

std::string to_string(const RunReport& report) {
  using namespace detail;
  std::vector<std::string> stages;
  for (const Stage& stage : stages_of(report)) {
    stages.push_back(fmt::format("{} {}", stage.name, format_duration(stage.seconds)));
  }
  std::vector<std::string> figures;
  for (const auto& [name, value] : figures_of(report)) {
    figures.push_back(fmt::format("{} {}", name, value));
  }
  const std::string path = report.path == report.device ? "" : fmt::format(" ({})", report.path);
  return fmt::format("{}{}: {} in {}, {}, limited by {} [{}; {}]", report.device, path,
                     format_size(report.bytes), format_duration(report.seconds),
                     rate_text(report.bytes, report.seconds), report.limited_by,
                     fmt::join(stages, ", "), fmt::join(figures, ", "));
}

}  // namespace gpuferry
