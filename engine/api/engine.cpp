#include "gpuferry/engine.hpp"

#include "engine/exec/access.hpp"
#include "engine/exec/call.hpp"
#include "engine/exec/engine_factory.hpp"
#include "engine/ops/checkpoint/load.hpp"
#include "engine/ops/checkpoint/save.hpp"
#include "engine/ops/map/map_chunks.hpp"
#include "engine/ops/rows/copy_rows.hpp"
#include "engine/ops/scalers/normalize.hpp"
#include "engine/ops/scalers/stats_job.hpp"
#include "engine/ops/transfer/download_many.hpp"
#include "engine/ops/transfer/transfer.hpp"
#include "engine/ops/transfer/upload_many.hpp"
#include "engine/trace/nvtx.hpp"

namespace gpuferry {

namespace {

using namespace detail;

std::shared_ptr<const Steps> borrowed(const Steps& steps) {
  return {std::shared_ptr<void>(), &steps};
}

}  // namespace

Engine::Engine(const EngineOptions& options)
    : Engine(make_engine(options, make_cuda_platform(), this_process_state())) {}

Engine::Engine(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

DeviceArray Engine::upload(const Input& input, const TransferOptions& options,
                           const CallOptions& call) {
  return run_now<DeviceArray>(runtime_, TransferCall{"upload", options, Place::device}, input,
                              nullptr, call);
}

std::vector<DeviceArray> Engine::upload_many(std::span<const HostView> inputs,
                                             const CallOptions& call) {
  return upload_many(inputs, ManyOptions(), call);
}

std::vector<DeviceArray> Engine::upload_many(std::span<const HostView> inputs,
                                             const ManyOptions& options, const CallOptions& call) {
  const TraceRange range("upload_many", std::ssize(inputs));
  return run_upload_many(usable(runtime_), inputs, {.options = options}, call);
}

void Engine::upload_many(std::span<const Input> inputs, std::span<const Output> outputs,
                         const ManyOptions& options, const CallOptions& call) {
  const TraceRange range("upload_many", std::ssize(inputs));
  run_upload_many(usable(runtime_), inputs, outputs, options, call);
}

std::vector<HostArray> Engine::download_many(std::span<const Input> inputs,
                                             const ManyOptions& options, const CallOptions& call) {
  const TraceRange range("download_many", std::ssize(inputs));
  return run_download_many(usable(runtime_), inputs, std::nullopt, options, call);
}

void Engine::download_many(std::span<const Input> inputs, std::span<const Output> outputs,
                           const ManyOptions& options, const CallOptions& call) {
  const TraceRange range("download_many", std::ssize(inputs));
  std::ignore = run_download_many(usable(runtime_), inputs, outputs, options, call);
}

std::vector<NamedArray> Engine::load(const Paths& paths, const LoadOptions& options,
                                     const CallOptions& call) {
  const TraceRange range("load");
  return run_load(usable(runtime_), paths, options, call);
}

std::vector<NamedAllocation> Engine::load(const Paths& paths, const OutputFactory& allocate,
                                          const LoadOptions& options, const CallOptions& call) {
  const TraceRange range("load");
  return run_load(usable(runtime_), paths, allocate, options, call);
}

void Engine::load(const Paths& paths, std::span<const NamedOutput> outputs,
                  const LoadOptions& options, const CallOptions& call) {
  const TraceRange range("load");
  run_load_into(usable(runtime_), paths, outputs, options, call);
}

void Engine::save(std::span<const NamedInput> arrays, const std::filesystem::path& path,
                  const SaveOptions& options, const CallOptions& call) {
  const TraceRange range("save", std::ssize(arrays));
  run_save(usable(runtime_), arrays, path, options, call);
}

void Engine::copy_rows(const Input& source, const Output& out, const RowIndices& rows,
                       const CallOptions& call) {
  const TraceRange range("copy_rows");
  run_copy_rows(usable(runtime_), source, out, rows, call);
}

HostArray Engine::download(const Input& input, const TransferOptions& options,
                           const CallOptions& call) {
  return run_now<HostArray>(runtime_, TransferCall{"download", options, Place::host}, input,
                            nullptr, call);
}

void Engine::copy(const Input& input, const Output& output, const CallOptions& call) {
  copy(input, output, {}, call);
}

void Engine::copy(const Input& input, const Output& output, const TransferOptions& options,
                  const CallOptions& call) {
  run_now<void>(runtime_, TransferCall{"copy", options, Place::host}, input, &output, call);
}

Stats Engine::stats(const Input& input, const StatsOptions& options, const CallOptions& call) {
  return run_now<Stats>(runtime_, StatsCall{options}, input, nullptr, call);
}

Array Engine::normalize(const Input& input, const NormalizeOptions& options,
                        const CallOptions& call) {
  return run_now<Array>(runtime_, NormalizeCall{options}, input, nullptr, call);
}

void Engine::normalize(const Input& input, const Output& output, const NormalizeOptions& options,
                       const CallOptions& call) {
  run_now<void>(runtime_, NormalizeCall{options}, input, &output, call);
}

Array Engine::map_chunks(const Input& input, const Steps& steps, const MapOptions& options,
                         const CallOptions& call) {
  return run_now<Array>(runtime_, MapCall{borrowed(steps), options}, input, nullptr, call);
}

void Engine::map_chunks(const Input& input, const Output& output, const Steps& steps,
                        const MapOptions& options, const CallOptions& call) {
  run_now<void>(runtime_, MapCall{borrowed(steps), options}, input, &output, call);
}

void Engine::for_each_chunk(const Input& input, const Steps& steps, const ChunkOptions& options,
                            const CallOptions& call) {
  run_now<void>(runtime_, ForEachCall{steps, options}, input, nullptr, call);
}

int Engine::threads() const { return usable(runtime_)->settings().threads; }

std::vector<GpuInfo> Engine::gpus() const {
  Runtime& runtime = *usable(runtime_);
  std::vector<GpuInfo> gpus(static_cast<std::size_t>(runtime.census().count));
  for (std::size_t ordinal = 0; ordinal < gpus.size(); ++ordinal) {
    gpus[ordinal] = runtime.describe(static_cast<int>(ordinal));
  }
  return gpus;
}

std::string_view version() noexcept { return GPUFERRY_VERSION; }

bool built_with_cuda() noexcept { return GPUFERRY_WITH_CUDA != 0; }

}  // namespace gpuferry
