#pragma once

#include <memory>
#include <optional>

#include "engine/codec/packing_encoder.hpp"
#include "engine/exec/pass/lane_sharing.hpp"
#include "engine/exec/pass/pass_step.hpp"
#include "engine/exec/pass/registered_file.hpp"
#include "engine/pipeline/pipeline.hpp"
#include "engine/pipeline/tiled_source.hpp"

namespace gpuferry::detail {

/// What a lane gets from the pass that it is part of. All is borrowed.
struct LaneContext {
  Job& job;
  const PassSpec& spec;
  const PassPlan& plan;
  DeviceState& device;
  const LaneMemory& memory;
  CopyLoop loop;
  Stream reader = nullptr;  ///< Of a pass that is pulled from: the stream that reads its chunks.
  LaneSharing* sharing = nullptr;  ///< Null for the only lane.
  std::size_t index = 0;
};

/// A plan at work on one device. This is where each `Route` becomes the streams, source, decoder
/// and sink of a pipeline, which starts at once. As a lane ends, the workers leave and then its
/// streams are drained.
class PassLane {
 public:
  explicit PassLane(const LaneContext& context);

  [[nodiscard]] Pipeline& pipeline() noexcept { return pipeline_; }
  [[nodiscard]] Stream upload_stream() const noexcept { return lane_.upload; }

  /// Once the pipeline has settled: ends the op, and waits for its work. `tick` may throw.
  void finish(const std::function<void()>& tick);
  /// Gives up its streams without draining them. Their work is done, or is waited for elsewhere.
  void leave_streams() noexcept;
  [[nodiscard]] Counters counters() { return pipeline_.counters(tail_); }

 private:
  [[nodiscard]] Lane lease_streams();
  Stream lease(std::optional<Streams::Lease>& stream, StreamRole role, bool needed);
  void record_path(Route route, const std::optional<MemoryView>& memory) const;
  [[nodiscard]] UploadSpec bind_input();
  void bind_encoded(UploadSpec& upload);
  [[nodiscard]] bool narrows_integers() const;
  [[nodiscard]] bool registers_file();
  [[nodiscard]] SerialSource& bind_source(const ChunkQueue* queue);
  [[nodiscard]] const IndexedSource& indexed_source();
  [[nodiscard]] std::span<std::byte> in_ring() const;
  [[nodiscard]] std::optional<DownloadSpec> bind_output();
  [[nodiscard]] Sink& bind_sink();
  void migrate_output();

  LaneContext context_;
  const PassSpec& spec_ = context_.spec;
  const PassPlan& plan_ = context_.plan;
  Device& device_ = *context_.device.device;
  PassStep step_;

  std::shared_ptr<IndexedSource> source_;
  std::optional<TiledSource> tiled_;
  std::unique_ptr<Decoder> decoder_;
  std::shared_ptr<Sink> sink_;
  std::optional<PackingEncoder> encoder_;
  Clock::duration tail_{};

  std::optional<Streams::Lease> upload_;
  std::optional<Streams::Lease> unpacking_;
  std::optional<Streams::Lease> compute_;
  std::optional<Streams::Lease> download_;
  Lane lane_ = lease_streams();
  std::optional<RegisteredFile> registered_;
  PipelineSpec pipeline_spec_{bind_input(), plan_.has_step ? &step_ : nullptr, bind_output(),
                              spec_.name};
  Pipeline pipeline_{lane_, context_.job.runtime().workers(), pipeline_spec_};
};

}  // namespace gpuferry::detail
