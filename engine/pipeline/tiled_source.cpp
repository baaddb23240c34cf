#include "engine/pipeline/tiled_source.hpp"

namespace gpuferry::detail {

TiledSource::TiledSource(const IndexedSource& source, const Tiling& tiling,
                         const ChunkQueue* chunk_queue)
    : source_(source), tiling_(tiling), chunk_queue_(chunk_queue) {}

ArrayInfo TiledSource::info() const {
  const auto element_size = static_cast<std::int64_t>(tiling_.matrix().element_size);
  return {.dtype = DType::uint8, .shape = {tiling_.size(), element_size}};
}

std::optional<Piece> TiledSource::next(std::size_t target_bytes) {
  if (target_bytes == 0) {
    return Piece{};
  }
  const Matrix& matrix = tiling_.matrix();
  std::int64_t first = cut_;
  std::int64_t left = tiling_.size() - cut_;
  if (chunk_queue_ != nullptr) {
    const std::uint64_t position = matrix.bytes(cut_);
    if (position == chunk_queue_->bytes()) {
      return chunk_queue_->ends_at(position) ? std::nullopt : std::optional(Piece{});
    }
    const QueuedChunk queued = chunk_queue_->at(position);
    first = matrix.elements(queued.tiling_start + (position - queued.start));
    left = matrix.elements(queued.end - position);
  }
  const std::int64_t count = std::min(matrix.elements(target_bytes), left);
  if (count == 0) {
    return std::nullopt;
  }
  Piece piece{.max_bytes = matrix.bytes(count), .token = first};
  cut_ += count;
  return piece;
}

Filled TiledSource::fill(const Piece& piece, std::span<std::byte> target) {
  const Matrix& matrix = tiling_.matrix();
  const std::int64_t count = matrix.elements(piece.max_bytes);
  tiling_.for_each_run(std::any_cast<std::int64_t>(piece.token), count,
                       [&](std::int64_t stored_at, std::int64_t run) {
                         source_.read(stored_at, target.first(matrix.bytes(run)));
                         target = target.subspan(matrix.bytes(run));
                       });
  return {.rows = count, .bytes = piece.max_bytes};
}

}  // namespace gpuferry::detail
