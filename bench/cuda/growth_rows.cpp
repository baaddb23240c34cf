#include <fmt/format.h>
#include <unistd.h>

#include <optional>

#include "bench/cuda/kernels.hpp"
#include "bench/rows.hpp"

// The time for ten times an input that is itself beyond the caches.
namespace gpuferry::bench {
namespace {

constexpr std::int64_t grown_columns = 32;
constexpr std::int64_t grown_rows = 64'000'000;

/// From the host to the GPU. With no method it is an upload.
Timing measure_at_size(Bench& bench, Sources& sources, std::int64_t rows,
                       std::optional<Method> method) {
  Engine engine(bench.settings.on_gpu());
  const GpuChecker checker;
  Table table;
  DeviceArray result;
  Trial trial;
  trial.prepare = [&] { table = sources.next(rows, grown_columns); };
  trial.run = [&] {
    const HostView view = sources.view(table);
    result = method ? engine.normalize(view, {.method = *method, .to = Place::device}).device()
                    : engine.upload(view);
  };
  trial.check = [&] {
    checker.check(table, method ? normalized(table, *method) : copied(table), result.data<float>());
    result = {};
  };
  return measure(long_repeats, until_done(trial));
}

}  // namespace

void growth_rows(Bench& bench) {
  constexpr Table large{.rows = grown_rows, .columns = grown_columns};
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (large.bytes() > memory / 2) {
    bench.report.add_skipped("growth", "too little host memory");
    return;
  }
  Sources sources(large.size());
  for (const auto method : {std::optional<Method>(), std::optional(Method::zscore)}) {
    const Timing tenth = measure_at_size(bench, sources, large.rows / 10, method);
    const Timing whole = measure_at_size(bench, sources, large.rows, method);
    bench.report.add(
        {.name = fmt::format("growth-{}", method ? "zscore" : "upload"),
         .bytes = large.bytes(),
         .timing = whole,
         .score = {.ratio = whole.median / tenth.median, .unit = "a tenth", .at_most = 11},
         .extras = {{"a tenth ms", tenth.median * 1e3}}});
  }
}

}  // namespace gpuferry::bench
