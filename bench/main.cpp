#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/rows.hpp"

namespace gpuferry::bench {
namespace {

struct Row {
  std::string name;
  void (*run)(Bench&);
  bool needs_gpu = true;
  bool takes_minutes = false;
};

std::vector<Row> all_rows() {
  return {
#if GPUFERRY_WITH_CUDA
      {"upload", upload_row},           {"upload-40MB", upload_40mb_row},
      {"upload-4KiB", upload_4kib_row}, {"upload-cores", upload_cores_rows},
      {"download", download_rows},      {"zscore", zscore_row},
      {"minmax-10M", minmax_row},       {"out-of-core", out_of_core_row},
      {"resident", resident_rows},      {"start", start_rows},
      {"bandwidth", bandwidth_row},     {"growth", growth_rows},
#endif
      {"cpu", cpu_row, false},          {"trace", trace_rows, false},
      {"plan", plan_rows, false, true},
  };
}

struct Request {
  Settings settings;
  std::vector<std::string> rows;
  std::string json;

  // For child processes.
  std::string first_call;
  std::pair<std::string, std::size_t> fresh_call;
  bool calibrates = false;
};

void add_options(CLI::App& app, Request& request) {
  std::vector<std::string> names;
  for (const Row& row : all_rows()) {
    names.push_back(row.name);
  }
  app.add_option("--rows", request.rows,
                 "The rows to run (default: all that this machine can, but plan)")
      ->delimiter(',')
      ->check(CLI::IsMember(names));
  app.add_option("--threads", request.settings.threads, "The engine's threads");
  app.add_option_function<std::string>(
      "--chunk", [&](const std::string& size) { request.settings.chunk = parse_size(size); },
      "The engine's chunk size, such as 16MiB");
  app.add_flag("!--no-plain", request.settings.plain, "Leave out the plain peers");
  app.add_option("--json", request.json, "Write the figures to this file too");
  app.add_option("--first-call", request.first_call)->group("");
  app.add_option("--fresh-call", request.fresh_call)->group("");
  app.add_flag("--calibrate", request.calibrates)->group("");
  app.add_option("--cache-dir", request.settings.cache_dir)->group("");
}

std::vector<Row> chosen_rows(const std::vector<std::string>& names, bool has_gpu) {
  std::vector<Row> rows = all_rows();
  std::erase_if(rows, [&](const Row& row) {
    const bool can_run = has_gpu || !row.needs_gpu;
    const bool named = std::ranges::find(names, row.name) != names.end();
    if (named && !can_run) {
      throw std::runtime_error(
          fmt::format("the row {} needs a GPU, and none is usable. Try --rows cpu.", row.name));
    }
    return names.empty() ? !can_run || row.takes_minutes : !named;
  });
  return rows;
}

int run(const Request& request) {
  const std::vector<GpuInfo> gpus = Engine(request.settings.on("cpu")).gpus();
  const std::vector<Row> rows = chosen_rows(request.rows, !gpus.empty());

  Bench bench{.settings = request.settings};
  describe_host(bench);
  bench.report.add_hardware(
      "GPU", gpus.empty() ? "none is usable, so only the CPU is measured"
                          : fmt::format("{}, {}", gpus[0].product, format_size(gpus[0].memory)));
  if (gpus.empty() && request.rows.empty()) {
    bench.report.add_skipped("the GPU's rows", "there is no GPU");
  }
  measure_host_ceilings(bench);
#if GPUFERRY_WITH_CUDA
  if (std::ranges::any_of(rows, &Row::needs_gpu)) {
    measure_gpu_ceilings(bench);
  }
#endif
  for (const Row& row : rows) {
    try {
      row.run(bench);
    } catch (const std::exception& error) {
      bench.report.add_failure(row.name, error.what());
    }
  }
  if (!request.json.empty()) {
    bench.report.write_json(request.json);
  }
  return bench.report.has_failures() ? 1 : 0;
}

}  // namespace
}  // namespace gpuferry::bench

int main(int argc, char** argv) {
  using namespace gpuferry::bench;
  CLI::App app("Measures gpuferry beside this machine's ceilings and plain CUDA.");
  try {
    Request request;
    add_options(app, request);
    app.parse(argc, argv);
#if GPUFERRY_WITH_CUDA
    if (!request.first_call.empty()) {
      time_first_call(request.settings, request.first_call);
      return 0;
    }
#endif
    if (const auto& [device, bytes] = request.fresh_call; !device.empty()) {
      time_fresh_call(request.settings, device, bytes);
      return 0;
    }
    if (request.calibrates) {
      gpuferry::Engine(request.settings.on("auto")).calibrate();
      return 0;
    }
    return run(request);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "gpuferry-bench: {}\n", error.what());
    return 1;
  }
}
