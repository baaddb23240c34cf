#include <unistd.h>

#include <stdexcept>

#include "bench/cuda/kernels.hpp"
#include "bench/minmax.hpp"
#include "bench/rows.hpp"

namespace gpuferry::bench {
namespace {

constexpr std::int64_t table_columns = 32;

/// A job's time over that of sending its bytes once at each of the given rates.
Score in_link_times(std::size_t bytes, const Timing& timing, std::initializer_list<double> rates,
                    double at_most) {
  double link_time = 0;
  for (const double rate : rates) {
    link_time += static_cast<double>(bytes) / rate;
  }
  return {.ratio = timing.median / link_time, .unit = "link time", .at_most = at_most};
}

void plain_normalize(const PlainKernels& kernels, const Table& table, const float* in,
                     Method method, float* on_gpu) {
  plain_copy(on_gpu, in, table.bytes());
  kernels.accumulate(table, on_gpu);
  kernels.scale(table, on_gpu, method, on_gpu);
}

/// Two passes through one buffer on the GPU, whose size divides the table's.
void plain_out_of_core(const PlainKernels& kernels, const Table& table, const float* in,
                       const GpuBuffer<float>& buffer, float* out) {
  const auto buffer_rows =
      static_cast<std::int64_t>(buffer.bytes() / sizeof(float)) / table_columns;
  const Table part{.rows = buffer_rows, .columns = table_columns};
  for (std::int64_t at = 0; at < table.size(); at += part.size()) {
    plain_copy(buffer.data(), in + at, part.bytes());
    kernels.accumulate(part, buffer.data(), PlainKernels::Restart{at == 0});
  }
  for (std::int64_t at = 0; at < table.size(); at += part.size()) {
    plain_copy(buffer.data(), in + at, part.bytes());
    kernels.scale(part, buffer.data(), Method::zscore, buffer.data());
    plain_copy(out + at, buffer.data(), part.bytes());
  }
}

}  // namespace

void zscore_row(Bench& bench) {
  Engine engine(bench.settings.on_gpu());
  const GpuChecker checker;
  Table table;
  DeviceArray result;
  Trial trial;
  trial.prepare = [&] {
    table = bench.sources.next(gibibyte_of_floats / table_columns, table_columns);
  };
  trial.run = [&] {
    const NormalizeOptions options{.method = Method::zscore, .to = Place::device};
    result = engine.normalize(bench.sources.view(table), options).device();
  };
  trial.check = [&] {
    checker.check(table, normalized(table, Method::zscore), result.data<float>());
    result = {};
  };
  const Timing timing = measure(short_repeats, until_done(trial));

  const PlainKernels kernels;
  const GpuBuffer<float> buffer(table.size());
  trial.run = [&] {
    plain_normalize(kernels, table, bench.sources.data(table), Method::zscore, buffer.data());
  };
  trial.check = [&] { checker.check(table, normalized(table, Method::zscore), buffer.data()); };
  const std::optional<Timing> plain = bench.measure_plain(long_repeats, until_done(trial));
  bench.report.add({.name = "zscore",
                    .bytes = table.bytes(),
                    .timing = timing,
                    .plain = plain,
                    .score = in_link_times(table.bytes(), timing, {bench.ceilings.up}, 1.10)});
}

void minmax_row(Bench& bench) {
  const Timing timing = measure_minmax(bench, bench.settings.on_gpu());
  const PlainKernels kernels;
  const GpuBuffer<float> buffer(ten_million);
  const auto plain = measure_plain_minmax(bench, [&](const Table& table, float* out) {
    plain_normalize(kernels, table, bench.sources.data(table), Method::minmax, buffer.data());
    plain_copy(out, buffer.data(), table.bytes());
  });
  const GpuCeilings& link = bench.ceilings;
  bench.report.add({.name = "minmax-10M",
                    .bytes = buffer.bytes(),
                    .timing = timing,
                    .plain = plain,
                    .score = in_link_times(buffer.bytes(), timing, {link.up, link.down}, 1.4)});
}

void out_of_core_row(Bench& bench) {
  constexpr std::int64_t floats = 8 * gibibyte_of_floats;
  constexpr std::int64_t memory_needed = std::int64_t{20} << 30;
  if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < memory_needed) {
    throw std::runtime_error("this row needs 20 GiB of RAM. Choose others with --rows.");
  }
  Sources source(floats);
  const Table table = source.next(floats / table_columns, table_columns);
  const Mappings mappings = normalized(table, Method::zscore);
  const Pageable out(floats);
  const GpuBuffer<float> budget(gibibyte_of_floats / 4);

  EngineOptions options = bench.settings.on_gpu();
  options.device_memory = budget.bytes();
  options.host_memory = budget.bytes();
  Engine engine(options);
  Trial trial;
  trial.prepare = [&] { spoil_on_host(table, out.data()); };
  trial.run = [&] {
    engine.normalize(source.view(table), host_view(out.data(), table.shape()),
                     {.method = Method::zscore});
  };
  trial.check = [&] { check_on_host(table, mappings, out.data()); };
  const Timing timing = measure(5, until_done(trial));

  // The peer takes seconds a run, so it gets a single one after its warm-up.
  const PlainKernels kernels;
  trial.run = [&] { plain_out_of_core(kernels, table, source.data(table), budget, out.data()); };
  const std::optional<Timing> plain = bench.measure_plain(1, until_done(trial));

  const GpuCeilings& link = bench.ceilings;
  bench.report.add(
      {.name = "out-of-core",
       .bytes = table.bytes(),
       .timing = timing,
       .plain = plain,
       .score = in_link_times(table.bytes(), timing, {link.up, link.both_ways}, 1.35)});
  const MemoryUse use = engine.memory();
  for (const auto& [name, peak] : {std::pair("budget-device", use.device_working_peak),
                                   std::pair("budget-host", use.host_working_peak)}) {
    const double share = static_cast<double>(peak) / static_cast<double>(budget.bytes());
    bench.report.add({.name = name,
                      .bytes = table.bytes(),
                      .timing = timing,
                      .score = {.ratio = share, .unit = "budget", .at_most = 1}});
  }
}

}  // namespace gpuferry::bench
