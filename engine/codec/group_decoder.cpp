#include "engine/codec/group_decoder.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/pipeline/tuning.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

std::size_t group_slice_bytes(const EncodedSource& source) {
  return std::min(tuning.slice, round_up(source.max_wire_bytes(), cache_line));
}

}  // namespace

// A group that kernels decode has to be whole in the ring, whose end may be too short for a slice.
std::size_t GroupedSource::min_ring_bytes() const {
  return round_up(max_wire_bytes() + group_slice_bytes(*this) + cache_line, page_size);
}

std::unique_ptr<Decoder> GroupedSource::make_decoder(const DecoderContext& context) {
  return std::make_unique<GroupDecoder>(context, *this);
}

GroupDecoder::GroupDecoder(const DecoderContext& context, const GroupedSource& source)
    : lane_(context.lane),
      stream_(context.decoding),
      source_(source),
      tiling_(context.tiling),
      queue_(context.queue),
      wire_slots_(context.wire_slots),
      memory_(context.memory),
      decoded_(static_cast<std::size_t>(wire_slots_.slots)),
      ring_writer_(lane_.device, *this, context.ring, group_slice_bytes(source)) {
  source.begin(lane_.device, memory_, stream_);
}

ArrayInfo GroupDecoder::info() const { return {.dtype = DType::uint8, .shape = {unknown_length}}; }

// A group never spans two chunks.
bool GroupDecoder::try_add_group() {
  const Matrix& matrix = tiling_.matrix();
  if (grouped_ == (queue_ != nullptr ? queue_->bytes() : matrix.bytes(tiling_.size()))) {
    return false;
  }
  const QueuedChunk chunk = chunk_at(tiling_, queue_, grouped_);
  EncodedGroup encoded =
      source_.group_at(chunk.tiling_start + (grouped_ - chunk.start), chunk.end - grouped_);
  grouped_ += encoded.decoded_bytes;
  const std::scoped_lock lock(mutex_);
  Group& added = groups_.emplace_back(std::move(encoded));
  cutting_ = added.encoded.wire_bytes != 0 ? &added : nullptr;
  return true;
}

std::optional<Piece> GroupDecoder::next(std::size_t target_bytes) {
  while (cutting_ == nullptr) {
    if (!try_add_group()) {
      return queue_ == nullptr || queue_->ends_at(grouped_) ? std::nullopt : std::optional(Piece{});
    }
  }
  Group& group = *cutting_;
  const EncodedGroup& encoded = group.encoded;
  Slice slice{&group, group.cut, std::min(target_bytes, encoded.wire_bytes - group.cut)};
  std::size_t room = slice.bytes;
  if (encoded.records) {
    slice.records = encoded.records->next(target_bytes).value();
    room = slice.records.max_bytes;
    slice.bytes = std::min(room - (group.cut == 0 ? encoded.skipped_bytes : 0),
                           encoded.wire_bytes - group.cut);
  }
  group.cut += slice.bytes;
  cutting_ = group.cut < encoded.wire_bytes ? &group : nullptr;
  return Piece{room, std::move(slice)};
}

Filled GroupDecoder::fill(const Piece& piece, std::span<std::byte> target) {
  const auto& slice = std::any_cast<const Slice&>(piece.token);
  const EncodedGroup& encoded = slice.group->encoded;
  if (!encoded.records) {
    encoded.read(slice.offset, target);
  } else {
    try {
      encoded.records->fill(slice.records, target);
    } catch (const Error&) {
      // It waits for its turn, as a group before it may have a fault too.
      const std::scoped_lock lock(mutex_);
      slice.group->fault = std::current_exception();
    }
    if (slice.offset == 0 && encoded.skipped_bytes != 0) {
      std::memmove(target.data(), &target[encoded.skipped_bytes], slice.bytes);
    }
  }
  return {static_cast<std::int64_t>(slice.bytes), slice.bytes};
}

GroupDecoder::Group* GroupDecoder::oldest_group() {
  const std::scoped_lock lock(mutex_);
  return groups_.empty() ? nullptr : &groups_.front();
}

void GroupDecoder::take_runs(Group& group) {
  while (group.taken < group.encoded.wire_bytes) {
    const std::span<const std::byte> ready =
        ring_writer_.ready(group.encoded.wire_bytes - group.taken);
    if (ready.empty()) {
      return;
    }
    ring_writer_.consume(ready.size());
    group.taken += ready.size();
    Run* last = runs_.empty() ? nullptr : &runs_.back();
    if (last != nullptr && std::to_address(last->bytes.end()) == ready.data()) {
      *last = {{last->bytes.data(), last->bytes.size() + ready.size()},
               ring_writer_.consumed_room()};
    } else {
      runs_.push_back({ready, ring_writer_.consumed_room()});
    }
  }
}

EncodedPiece GroupDecoder::next_piece(std::uint64_t first, std::size_t /*max_bytes*/) {
  Group* group = oldest_group();
  if (group == nullptr) {
    return {};
  }
  const EncodedGroup& encoded = group->encoded;
  const std::size_t before = group->taken;
  take_runs(*group);
  if (!encoded.records) {
    return group->taken < encoded.wire_bytes
               ? EncodedPiece{}
               : EncodedPiece{encoded.decoded_bytes, encoded.wire_bytes};
  }
  std::unique_lock lock(mutex_);
  if (const std::exception_ptr fault = group->fault) {
    lock.unlock();
    throw_fault_before(queue_ != nullptr ? first : 0);
    std::rethrow_exception(fault);
  }
  return {group->taken - before, group->taken - before};
}

// Another lane may not have reached a fault that comes earlier.
void GroupDecoder::throw_fault_before(std::uint64_t end) const {
  std::vector<std::byte> unused;
  for (std::uint64_t first = 0; first < end;) {
    const EncodedGroup group = source_.group_at(first, end - first);
    while (const auto piece = group.records ? group.records->next(tuning.slice) : std::nullopt) {
      unused.resize(piece->max_bytes);
      group.records->fill(*piece, unused);
    }
    first += group.decoded_bytes;
  }
}

Event GroupDecoder::send_runs(std::byte* target, const Event& after, CopyQueue& copies) {
  Event copied;
  for (const Run& run : runs_) {
    copied = copies.send(target, run.bytes.data(), run.bytes.size(), after, run.room);
    rooms_.push_back(run.room);
    target += run.bytes.size();
  }
  runs_.clear();
  return copied;
}

Event GroupDecoder::decode(const EncodedPiece& /*piece*/, const CopyRange& range,
                           CopyQueue& copies) {
  const Group& group = *oldest_group();
  const EncodedGroup& encoded = group.encoded;
  emptied_ = range.emptied ? range.emptied : emptied_;
  lane_.events.wait(stream_, range.emptied);
  Event done;
  if (encoded.records) {
    lane_.events.wait(stream_, send_runs(range.target, emptied_, copies));
    done = lane_.events.record(stream_);
  } else {
    slot_ = (slot_ + 1) % decoded_.size();
    std::byte* landed = wire_slots_.address(static_cast<std::int64_t>(slot_), 0);
    lane_.events.wait(stream_, send_runs(landed, decoded_[slot_], copies));
    timer_.time("decode", range.bytes,
                [&] { encoded.decode({lane_.device, stream_, memory_, landed, range.target}); });
    done = decoded_[slot_] = lane_.events.record(stream_);
  }
  if (group.taken == encoded.wire_bytes) {
    const std::scoped_lock lock(mutex_);
    groups_.pop_front();
  }
  return done;
}

void GroupDecoder::record_landing(std::size_t in_flight) {
  for (; rooms_.size() > in_flight; rooms_.pop_front()) {
    ring_writer_.release(rooms_.front());
  }
}

}  // namespace gpuferry::detail
