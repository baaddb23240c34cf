#include "engine/exec/pass/pass_lane.hpp"

#include "engine/codec/migration.hpp"
#include "engine/codec/narrowed_integers.hpp"
#include "engine/codec/packed_decoder.hpp"
#include "engine/io/array/host_view_io.hpp"
#include "engine/pipeline/dense_memory.hpp"
#include "engine/pipeline/tuning.hpp"
#include "engine/pipeline/waiting.hpp"

namespace gpuferry::detail {
namespace {

bool copies(Route route) {
  return route == Route::straight || route == Route::staged || route == Route::packed ||
         route == Route::decoded;
}

}  // namespace

PassLane::PassLane(const LaneContext& context)
    : context_(context),
      step_(device_, spec_, plan_, context.memory,
            context.sharing != nullptr ? &context.sharing->branch(context.index) : spec_.op) {
  migrate_output();
  step_.begin(lane_.compute);
}

// It polls, so that progress and cancellation go on during a long kernel.
void PassLane::finish(const std::function<void()>& tick) {
  const Clock::time_point settled = Clock::now();
  step_.end(lane_.compute);
  if (registered_) {
    registered_->finish();
  }
  if (compute_) {
    wait_until([this] { return device_.is_idle(lane_.compute); }, tick);
    tail_ = Clock::now() - settled;
  } else if (unpacking_) {
    wait_until([this] { return device_.is_idle(*unpacking_); }, tick);
  }
  if (plan_.in == Route::decoded) {
    const BlockCounts blocks = spec_.input.encoded->blocks();
    context_.job.report().record_blocks(blocks);
    context_.job.report().record_path(blocks.on_gpu != 0 ? Path::decoded : Path::staged);
  }
  leave_streams();
}

void PassLane::leave_streams() noexcept {
  for (auto* stream : {&upload_, &unpacking_, &compute_, &download_}) {
    if (*stream) {
      (*stream)->settle();
    }
  }
}

Lane PassLane::lease_streams() {
  GpuTiming timing = context_.job.timing(context_.device);
  // What the host sees of the copies is no guide while a reader is away.
  timing.from_start = timing.from_start || plan_.is_pulled;
  if (context_.job.is_queued() && plan_.in <= Route::scattered) {
    return {device_,
            context_.device.events,
            {},
            context_.job.pending().stream(StreamRole::compute),
            {}};
  }
  return {device_,
          context_.device.events,
          lease(upload_, StreamRole::upload, copies(plan_.in) || plan_.migrates),
          plan_.is_pulled ? context_.reader : lease(compute_, StreamRole::compute, plan_.has_step),
          lease(download_, StreamRole::download, copies(plan_.out) || plan_.summary_bytes != 0),
          timing};
}

Stream PassLane::lease(std::optional<Streams::Lease>& stream, StreamRole role, bool needed) {
  if (!needed || !context_.device.is_gpu()) {
    return {};
  }
  context_.job.follow_caller(stream.emplace(context_.device.streams, role));
  return *stream;
}

void PassLane::record_path(Route route, const std::optional<MemoryView>& memory) const {
  JobReport& report = context_.job.report();
  if (route == Route::straight) {
    report.record_path(memory && memory->kind() != MemoryKind::pinned ? Path::direct
                                                                      : Path::pinned);
  } else if (route == Route::staged && context_.device.is_gpu()) {
    report.record_path(Path::staged);
  } else if (route == Route::packed) {
    report.record_path(Path::packed);
  } else if (route == Route::decoded && spec_.matrix.knows_length()) {
    report.record_path(Path::decoded);
  }
}

UploadSpec PassLane::bind_input() {
  const JobInput& input = spec_.input;
  const LaneMemory& memory = context_.memory;
  LaneSharing* sharing = context_.sharing;
  record_path(plan_.in, input.memory);

  UploadSpec upload{.tiling = plan_.tiling,
                    .placement = memory.slots(plan_.in_slots),
                    .chunk_queue = sharing != nullptr ? &sharing->queue(context_.index) : nullptr};
  if (!spec_.cache.empty()) {
    upload.placement = spec_.cache[context_.index].placement;
  } else if (plan_.in == Route::resident || plan_.lands_in_target) {
    upload.placement = {plan_.lands_in_target ? spec_.target->plain() : input.plain()};
  }

  if (sharing != nullptr && sharing->ring() != nullptr) {
    decoder_ = sharing->ring()->tap();
  } else if (plan_.migrates) {
    context_.job.report().record_path(Path::managed);
    decoder_ = std::make_unique<Migration>(*device_.managed(),
                                           spec_.matrix.bytes(plan_.tiling.largest().size()));
  } else if (plan_.in == Route::packed) {
    decoder_ = std::make_unique<PackedDecoder>(lane_, lease(unpacking_, StreamRole::unpack, true),
                                               *input.packed(), memory.slots(plan_.wire_slots));
  } else if (plan_.in == Route::decoded) {
    bind_encoded(upload);
  } else if (plan_.in == Route::straight && input.plain() != nullptr &&
             plan_.tiling.is_contiguous()) {
    upload.straight = input.plain();
  } else if (plan_.in == Route::straight) {
    decoder_ = std::make_unique<PinnedGather>(device_, *input.pinned(), plan_.tiling);
  } else if (registers_file()) {
    upload.source = &bind_source(nullptr);
    upload.lender = &registered_.emplace(context_.job, *source_, input.bytes(), lane_.upload);
  } else if (narrows_integers()) {
    NarrowingTuner& tuner =
        context_.job.runtime().narrowing(plan_.is_pulled, input.plain() != nullptr);
    auto integers =
        std::make_unique<NarrowedIntegers>(device_, indexed_source(), input.plain(), plan_.tiling,
                                           context_.loop, spec_.compress ? nullptr : &tuner);
    upload.source = integers.get();
    decoder_ = std::move(integers);
  } else if (plan_.in == Route::staged || plan_.in == Route::on_cpu) {
    upload.source = &bind_source(upload.chunk_queue);
  }
  upload.decoder = decoder_.get();
  upload.ring = in_ring();
  upload.slice_bytes = slice_bytes(spec_.matrix, upload.ring.size(), cache_line);
  return upload;
}

// Elements that are on the GPU already are read where they lie, in the same chunks.
void PassLane::bind_encoded(UploadSpec& upload) {
  EncodedSource& source = *spec_.input.encoded;
  const LaneMemory& memory = context_.memory;
  context_.job.report().record_blocks(source.blocks());
  if (source.resident() != nullptr && spec_.cache.empty() && plan_.has_step) {
    upload.placement = {source.resident()};
    return;
  }
  if (!plan_.is_pulled && !plan_.is_shared &&
      RegisteredFile::suits(context_.job, source.bytes_in_files())) {
    const auto run_at = [this](std::uint64_t first) { return decoder_->file_run(first); };
    upload.lender =
        &registered_.emplace(context_.job, run_at, source.bytes_in_files(), lane_.upload);
  }
  decoder_ = source.make_decoder({lane_, lease(unpacking_, StreamRole::unpack, true),
                                  context_.device.streams, plan_.tiling, upload.chunk_queue,
                                  memory.in_ring, memory.slots(plan_.wire_slots),
                                  memory.at(plan_.decoder), upload.lender});
}

bool PassLane::narrows_integers() const {
  return plan_.has_integers && device_.info().reads_pinned && context_.memory.has_pinned_rings &&
         spec_.compress.value_or(spec_.input.bytes() >= tuning.min_narrowed);
}

bool PassLane::registers_file() {
  const JobInput& input = spec_.input;
  return plan_.in == Route::staged && input.indexed && !plan_.is_pulled && !plan_.is_shared &&
         plan_.tiling.is_contiguous() && !spec_.compress.value_or(false) &&
         RegisteredFile::suits(context_.job, *input.indexed, input.bytes());
}

SerialSource& PassLane::bind_source(const ChunkQueue* queue) {
  const JobInput& input = spec_.input;
  return input.serial ? rewound(*input.serial)
                      : tiled_.emplace(indexed_source(), plan_.tiling, queue);
}

const IndexedSource& PassLane::indexed_source() {
  const JobInput& input = spec_.input;
  source_ = input.indexed;
  if (const std::byte* data = input.plain()) {
    source_ = std::make_shared<DenseSource>(data, spec_.matrix, context_.loop);
  } else if (input.memory) {
    source_ = host_view_source(input.memory->host_view(), input.info.layout);
  }
  return *source_;
}

// A ring that is to stay in the shared cache has to be small.
std::span<std::byte> PassLane::in_ring() const {
  const std::span<std::byte> whole = context_.memory.in_ring;
  const JobInput& input = spec_.input;
  if ((input.plain() != nullptr ? context_.loop : input.fill_loop) != CopyLoop::demoted ||
      decoder_) {
    return whole;
  }
  const std::size_t parts = input.bytes() > tuning.short_transfer ? 2 : 1;
  return whole.first(std::min(whole.size(), parts * tuning.demoted_ring));
}

std::optional<DownloadSpec> PassLane::bind_output() {
  const LaneMemory& memory = context_.memory;
  std::atomic<std::int64_t>* written =
      context_.sharing != nullptr ? &context_.sharing->written() : nullptr;
  if (plan_.summary_bytes != 0) {
    return DownloadSpec{.matrix = plan_.summary_matrix(),
                        .placement = memory.slots(plan_.out_slots),
                        .sink = context_.sharing,
                        .ring = memory.out_ring,
                        .slice_bytes = plan_.summary_bytes,
                        .written = written};
  }
  if (plan_.out == Route::none || plan_.lands_in_target) {
    return std::nullopt;
  }
  const JobOutput& target = *spec_.target;
  record_path(plan_.out, target.memory());
  DownloadSpec download{.matrix = spec_.out_matrix, .placement = memory.slots(plan_.out_slots)};
  if (plan_.out == Route::resident) {
    download.placement = {target.plain()};
  } else if (plan_.out == Route::straight) {
    download.straight = target.memory()->data();
  }
  if (plan_.out == Route::straight && (target.plain() == nullptr || plan_.transposes)) {
    download.scatter = [this, view = pinned_output(spec_).value()](
                           const Tile& tile, std::size_t offset, std::span<const std::byte> dense,
                           Stream stream) {
      view.scatter(device_, stream, spec_.out_matrix, tile, offset, dense);
    };
  }
  const bool packs = plan_.packs && memory.has_pinned_rings;
  if (packs || plan_.out == Route::staged || plan_.out == Route::on_cpu) {
    download.sink = &bind_sink();
    download.written = written;
    download.ring = memory.out_ring;
    download.slice_bytes = slice_bytes(download.matrix, download.ring.size(), plan_.out_granule);
  }
  if (packs) {
    context_.job.report().record_path(Path::packed);
    download.encoder = &encoder_.emplace(device_, target.info().dtype, download.matrix,
                                         *download.sink, target.plain());
  }
  return download;
}

Sink& PassLane::bind_sink() {
  const JobOutput& target = *spec_.target;
  sink_ = target.sink();
  if (std::byte* data = target.plain()) {
    sink_ = std::make_shared<DenseSink>(data, spec_.out_matrix, context_.loop);
  } else if (target.memory()) {
    sink_ = host_view_sink(target.memory()->host_view(), target.info().layout);
  }
  return *sink_;
}

// Its kernels would otherwise fault on each page that they write.
void PassLane::migrate_output() {
  const Operands& operands = context_.job.operands();
  if (operands.has_managed_output && plan_.has_step && plan_.out == Route::resident &&
      !(plan_.migrates && operands.is_in_place)) {
    const Matrix& out = spec_.out_matrix;
    device_.managed()->prefetch({spec_.target->plain(), out.bytes(out.rows * out.columns)},
                                lane_.compute);
  }
}

}  // namespace gpuferry::detail
