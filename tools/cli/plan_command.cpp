#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>

#include "gpuferry/plan.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/console.hpp"
#include "tools/cli/options.hpp"

namespace gpuferry::cli {
namespace {

std::string planned_job(const Plan& plan, const PlanOptions& options) {
  std::string text = fmt::format(
      "{} of {}",
      options.call == PlannedCall::normalize ? name_of(options.method) : name_of(options.call),
      format_size(plan.bytes));
  text += options.pinned ? " in pinned memory" : "";
  if (options.call != PlannedCall::stats) {
    text += options.to == Place::host ? ", host to host" : ", host to device";
  }
  return text;
}

std::string gpu_sizes_text(const Forecast& forecast) {
  if (forecast.gpu_from_bytes.value_or(0) == 0) {
    return forecast.gpu_from_bytes ? "every size" : "no size";
  }
  const std::string from = format_size(*forecast.gpu_from_bytes);
  return forecast.gpu_below_bytes
             ? fmt::format("{} to {}", from, format_size(*forecast.gpu_below_bytes))
             : fmt::format("{} and up", from);
}

/// Only then is the range that is shown perhaps not the last.
bool is_in_bounded_range(const Forecast& forecast) {
  return forecast.device != "cpu" && forecast.gpu_below_bytes;
}

std::string overlap_text(const GpuForecast& gpu, bool is_users_kernel) {
  const double longer = std::max(gpu.upload_seconds, gpu.kernel_seconds);
  return fmt::format(
      "The upload takes {} and {} {}. Overlap turns {} into {}: it gains at most {:.0f}%.\n",
      format_duration(gpu.upload_seconds), is_users_kernel ? "your kernel" : "the kernels",
      format_duration(gpu.kernel_seconds), format_duration(gpu.upload_seconds + gpu.kernel_seconds),
      format_duration(longer), gpu.overlap_gain * 100);
}

template <class T>
nlohmann::ordered_json or_null(const std::optional<T>& value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

nlohmann::ordered_json forecast_json(const Forecast& forecast) {
  return {{"device", forecast.device},
          {"threads", forecast.threads},
          {"cpu_seconds", forecast.cpu_seconds},
          {"streamed_seconds", or_null(forecast.streamed_seconds)},
          {"gpu_from_bytes", or_null(forecast.gpu_from_bytes)},
          {"gpu_below_bytes", or_null(forecast.gpu_below_bytes)}};
}

std::string plan_text(const Plan& plan, const PlanOptions& options) {
  const auto row = [&plan](std::string_view name, const auto& cell) {
    return fmt::format("{:<22}{:>22}{:>22}\n", name, cell(plan.warm), cell(plan.fresh));
  };
  std::string text = fmt::format(
      "Predicted for {}{}:\n\n{:<22}{:>22}{:>22}\n", planned_job(plan, options),
      plan.gpu ? ", with " + plan.gpu->info.product : "", "", "warm engine", "fresh process");
  text += row("cpu", [](const Forecast& one) { return format_duration(one.cpu_seconds); });
  if (const std::optional<GpuForecast>& gpu = plan.gpu) {
    text += row(gpu->info.device + ", streamed", [](const Forecast& one) {
      return format_duration(one.streamed_seconds.value_or(0));
    });
    text += fmt::format("{:<22}{:>22}\n", gpu->info.device + ", resident",
                        format_duration(gpu->resident_seconds));
  }
  text +=
      "\n" + row("auto takes", [](const Forecast& one) {
        return fmt::format("{}, {} thread{}", one.device, one.threads, one.threads == 1 ? "" : "s");
      });
  if (plan.omits_decoding) {
    text += "\nThese times leave out decoding the table, which takes far longer on the CPU.\n";
  }
  if (!plan.gpu) {
    return text +
           "\nNo GPU is in use, so there is no streamed or resident time, and no overlap to "
           "predict.\n";
  }
  text += row("it takes the GPU for", gpu_sizes_text);
  if (is_in_bounded_range(plan.warm) || is_in_bounded_range(plan.fresh)) {
    text += "Larger inputs may go to the GPU again: plan their size.\n";
  }
  return text +
         fmt::format("\nA fresh process spends {} on starting the GPU.\n",
                     format_duration(plan.gpu->start_seconds)) +
         overlap_text(*plan.gpu, options.kernel_seconds.has_value());
}

std::string plan_json(const Plan& plan, const PlanOptions& options) {
  nlohmann::ordered_json json{{"schema_version", 1},
                              {"bytes", plan.bytes},
                              {"call", name_of(options.call)},
                              {"method", nullptr},
                              {"device", plan.fresh.device},
                              {"threads", plan.fresh.threads},
                              {"warm", forecast_json(plan.warm)},
                              {"fresh", forecast_json(plan.fresh)},
                              {"gpu", nullptr},
                              {"omits_decoding", plan.omits_decoding}};
  if (options.call == PlannedCall::normalize) {
    json["method"] = name_of(options.method);
  }
  if (const std::optional<GpuForecast>& gpu = plan.gpu) {
    json["gpu"] = {{"device", gpu->info.device},
                   {"product", gpu->info.product},
                   {"start_seconds", gpu->start_seconds},
                   {"resident_seconds", gpu->resident_seconds},
                   {"upload_seconds", gpu->upload_seconds},
                   {"kernel_seconds", gpu->kernel_seconds},
                   {"overlap_gain", gpu->overlap_gain}};
  }
  return json.dump() + "\n";
}

struct PlanRequest {
  std::optional<std::size_t> bytes;
  PlanOptions options;
  bool has_method = false;
  bool calibrates = false;
};

double parse_kernel_seconds(const std::string& text) {
  double milliseconds = -1;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), milliseconds);
  if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(milliseconds) ||
      milliseconds < 0) {
    throw_usage(fmt::format("\"{}\" is not a time. Give milliseconds, such as 2 or 0.5.", text));
  }
  return milliseconds / 1e3;
}

std::size_t parse_planned_size(const std::string& text) {
  const std::size_t bytes = parse_size(text);
  if (bytes == 0) {
    throw_usage("there is nothing to plan for 0 bytes. Give 1 or more.");
  }
  return bytes;
}

constexpr const char* file_note =
    "Writing the result to a file comes on top, on either device, and can take far longer.\n";

int run_plan(const PlanRequest& request, const Invocation& invocation) {
  const auto& [engine, arguments, interruption] = invocation;
  const bool has_job = request.bytes || !arguments.inputs.empty();
  if (!has_job && !request.calibrates) {
    throw_usage("give an input or --bytes. See gpuferry plan --help.");
  }
  if (request.has_method && request.options.call != PlannedCall::normalize) {
    throw_usage(fmt::format("--method is for normalize, and the call is {}.",
                            name_of(request.options.call)));
  }
  const auto source = arguments.inputs.empty() ? nullptr : open(arguments.inputs, arguments.open);
  CallOptions call{.stop = interruption.token()};
  if (!arguments.quiet && ProgressBar::has_terminal()) {
    call.progress = [has_said = false](const Progress& /*progress*/) mutable {
      if (!std::exchange(has_said, true)) {
        print_note("Measuring...");
      }
    };
  }
  if (request.calibrates) {
    engine.calibrate(call);
  }
  if (has_job) {
    const Plan plan = source ? engine.plan(source, request.options, call)
                             : engine.plan(*request.bytes, request.options, call);
    const bool writes_file =
        source && request.options.call != PlannedCall::stats && request.options.to == Place::host;
    print_result(arguments.json
                     ? plan_json(plan, request.options)
                     : plan_text(plan, request.options) + (writes_file ? file_note : ""));
  }
  return 0;
}

}  // namespace

Action define_plan(CLI::App& command, Arguments& arguments) {
  const auto request = std::make_shared<PlanRequest>();
  PlanOptions& options = request->options;
  CLI::Option* inputs = add_inputs(command, arguments)->required(false)->option_text("...");
  add_parsed(command, "--bytes", "SIZE", request->bytes, parse_planned_size,
             "In place of IN: so much float32 in memory")
      ->excludes(inputs);
  add_parsed(command, "--call", "CALL", options.call, parse_planned_call,
             "normalize (default), stats or transform");
  add_parsed(command, "--method", "METHOD", options.method, parse_method,
             "minmax (default), zscore, maxabs or robust")
      ->each(
          [&has_method = request->has_method](const std::string& /*name*/) { has_method = true; });
  add_parsed(command, "--to", "PLACE", options.to, parse_place,
             "Where the result goes: host (default) or device");
  command.add_flag("--pinned", options.pinned, "The host's memory is pinned")->excludes(inputs);
  add_parsed(command, "--kernel-ms", "T", options.kernel_seconds, parse_kernel_seconds,
             "A kernel of your own, to set against the upload");
  command.add_flag("--calibrate", request->calibrates, "Measure this machine anew");
  command.add_flag("--json", arguments.json, "Print JSON");
  add_format_options(command, arguments.open);
  command.footer(
      R"(The first plan on a machine measures it, for some seconds. --device auto goes by the result.

Examples:
  gpuferry plan features.npy --method robust
  gpuferry plan --bytes 2GiB --kernel-ms 2)");
  return [request](const Invocation& invocation) { return run_plan(*request, invocation); };
}

}  // namespace gpuferry::cli
