#pragma once

#include <cstdint>

#include "kernels/inflate_pages/huffman.hpp"
#include "kernels/inflate_pages/kernel.hpp"
#include "kernels/inflate_pages/zstd_sequences.hpp"

namespace gpuferry::detail::cuda {

struct ZstdShared {
  HuffmanTable huffman;
  Sequences sequences;
  CopyTile tile;
};

/// Inflates one Zstandard frame (RFC 8878) with a block of threads. All of them read the headers,
/// decode the literals and the sequences, and make the copies. One reads the tables. Each step
/// returns false if the frame is malformed.
template <class Group>
class ZstdFrame {
 public:
  /// `out` has the page's `inflation_room`.
  GPUFERRY_HOST_DEVICE ZstdFrame(const Group& group, ZstdShared& shared, std::uint8_t* out,
                                 std::uint32_t out_bytes)
      : group_(group), shared_(shared), out_(out), out_bytes_(out_bytes) {}

  GPUFERRY_HOST_DEVICE bool inflate(ByteStream in) {
    if (!read_header(in)) {
      return false;
    }
    group_.start([&](int thread) {
      if (thread == 0) {
        shared_.sequences.start_frame();
      }
    });
    for (bool is_last = false; !is_last;) {
      const std::uint32_t header = word_at(in.data) & 0xFFFFFFU;
      const std::uint32_t type = (header >> 1U) & 3U;
      const std::uint32_t size = header >> 3U;
      is_last = (header & 1U) != 0;
      block_end_ = lesser(out_bytes_, done_ + max_block_);
      const ByteStream block{in.data + 3, type == repeated ? 1 : size};
      if (type == 3 || size > max_block_ || !in.skip(3 + block.size) ||
          !(type == compressed ? inflate_block(block)
                               : append(block.data, size, type == repeated))) {
        return false;
      }
    }
    return in.size == 0 && done_ == out_bytes_;
  }

 private:
  // Of blocks and of literals.
  static constexpr std::uint32_t raw = 0;
  static constexpr std::uint32_t repeated = 1;
  static constexpr std::uint32_t compressed = 2;

  /// Runs `step` on one thread, and tells all what it has returned.
  template <class Step>
  GPUFERRY_HOST_DEVICE bool on_one_thread(const Step& step) const {
    typename Group::template PerThread<bool> results;
    group_.then([&](int thread) { results[thread] = thread == 0 && step(); });
    return block_any(results);
  }

  GPUFERRY_HOST_DEVICE bool read_header(ByteStream& in) {
    const std::uint8_t* start = in.data;
    const std::uint32_t descriptor = start[4];
    const bool has_window = (descriptor & 0x20U) == 0;
    const std::uint32_t size_bytes =
        descriptor >> 6U == 0 && has_window ? 0 : 1U << (descriptor >> 6U);
    if (!is_plain_zstd_frame(word_at(start), descriptor) ||
        !in.skip(5 + (has_window ? 1 : 0) + size_bytes)) {
      return false;
    }
    const std::uint32_t window_log = 10 + (std::uint32_t{start[5]} >> 3U);
    const std::uint32_t window = (8 + (start[5] & 7U)) << (lesser(window_log, 17U) - 3);
    max_block_ = lesser(has_window ? window : out_bytes_, +max_zstd_block);
    const std::uint64_t size =
        bits_at(in.data - size_bytes, 0, 8 * size_bytes) + (size_bytes == 2 ? 256 : 0);
    return (!has_window || window_log < 31) && (size_bytes == 0 || size == out_bytes_);
  }

  GPUFERRY_HOST_DEVICE void fill(std::uint8_t* to, std::uint8_t value, std::uint32_t bytes) const {
    group_.then([&](int thread) {
      for (auto byte = static_cast<std::uint32_t>(thread); byte < bytes; byte += block_threads) {
        to[byte] = value;
      }
    });
  }

  GPUFERRY_HOST_DEVICE bool append(const std::uint8_t* from, std::uint32_t bytes, bool repeats) {
    if (bytes > block_end_ - done_) {
      return false;
    }
    if (repeats) {
      fill(out_ + done_, from[0], bytes);
    } else if (from != out_ + done_) {
      copy_bytes(group_, out_ + done_, from, bytes);
    }
    done_ += bytes;
    return true;
  }

  GPUFERRY_HOST_DEVICE bool read_huffman_table(ByteStream& coded) {
    const std::uint32_t header = coded.data[0];
    const ByteStream description{coded.data, 1 + (header < 128 ? header : (header - 126) / 2)};
    has_huffman_ = coded.skip(description.size) &&
                   on_one_thread([&] { return shared_.huffman.read_weights(description); });
    if (has_huffman_) {
      group_.start(
          [&](int thread) { shared_.huffman.fill_codes(static_cast<std::uint32_t>(thread)); });
    }
    return has_huffman_;
  }

  /// Takes their section off the front of the block. Without sequences they go straight to the
  /// output.
  GPUFERRY_HOST_DEVICE bool read_literals(ByteStream& block, ByteStream& literals) {
    const std::uint64_t header = bits_at(block.data, 0, 40);
    const auto type = static_cast<std::uint32_t>(header & 3U);
    const auto form = static_cast<std::uint32_t>((header >> 2U) & 3U);
    const bool is_coded = type >= compressed;
    const std::uint32_t header_bytes =
        is_coded ? greater(form, 1U) + 2 : (form % 2 == 0 ? 1 : (form + 3) / 2);
    const std::uint32_t start = header_bytes == 1 ? 3 : 4;
    const std::uint32_t bits = ((8 * header_bytes) - start) / (is_coded ? 2 : 1);
    const std::uint32_t count = low_bits(static_cast<std::uint32_t>(header >> start), bits);
    const std::uint32_t coded_bytes =
        low_bits(static_cast<std::uint32_t>(header >> (start + bits)), bits);
    ByteStream stored{block.data + header_bytes,
                      is_coded ? coded_bytes : (type == raw ? count : 1)};
    if (!block.skip(header_bytes + stored.size) || block.size == 0 || count > block_end_ - done_) {
      return false;
    }
    std::uint8_t* room = out_ + (block.data[0] == 0 ? done_ : out_bytes_);
    literals = {type == raw ? stored.data : room, count};
    if (type == repeated) {
      fill(room, stored.data[0], count);
    }
    return !is_coded || ((type == compressed ? read_huffman_table(stored) : has_huffman_) &&
                         count >= (form != 0 ? 6 : 1) &&
                         decode_huffman(group_, shared_.huffman, stored, form != 0, room, count));
  }

  GPUFERRY_HOST_DEVICE bool run_sequences(ByteStream stream, std::uint32_t count,
                                          ByteStream& literals) {
    Sequences& sequences = shared_.sequences;
    if (!on_one_thread([&] { return sequences.start_block(stream); })) {
      return false;
    }
    group_.start([&](int thread) {
      const auto kind = static_cast<std::uint32_t>(thread) / 32;
      if (thread % 32 == 0 && kind < 3 && sequences.tables[kind].is_new) {
        sequences.tables[kind].build(CodeKind::of(kind));
      }
    });
    while (count > 0) {
      const std::uint32_t taken = lesser(count, +Sequences::window);
      count -= taken;
      const bool has_bits = sequences.decode(group_, taken, count == 0);
      const std::uint32_t bytes = sequences.ends[taken - 1];
      const std::uint8_t* first_literal = literals.data;
      const auto cursor_at = [&](std::uint32_t index) {
        return SequenceCursor(sequences, first_literal,
                              first_above(sequences.ends, index, 0, taken));
      };
      if (!has_bits || bytes > block_end_ - done_ ||
          !literals.skip(sequences.literal_ends[taken - 1]) ||
          !append_copies(group_, shared_.tile, out_, done_, bytes, cursor_at)) {
        return false;
      }
      done_ += bytes;
    }
    return true;
  }

  GPUFERRY_HOST_DEVICE bool inflate_block(ByteStream block) {
    ByteStream literals{};
    if (!read_literals(block, literals)) {
      return false;
    }
    const std::uint32_t word = word_at(block.data);
    const std::uint32_t first = word & 0xFFU;
    const std::uint32_t count_bytes = first < 128 ? 1 : (first < 255 ? 2 : 3);
    const std::uint32_t rest = low_bits(word >> 8U, 8 * (count_bytes - 1));
    const std::uint32_t count = first < 128 ? first : ((first - 128) << 8U) + rest;
    return block.skip(count_bytes) &&
           (first == 0 ? block.size == 0 : count != 0 && run_sequences(block, count, literals)) &&
           append(literals.data, literals.size, false);
  }

  const Group& group_;
  ZstdShared& shared_;
  std::uint8_t* out_;
  std::uint32_t out_bytes_;
  std::uint32_t done_ = 0;
  std::uint32_t max_block_ = 0;
  std::uint32_t block_end_ = 0;  ///< The current block's output may not pass it.
  bool has_huffman_ = false;
};

}  // namespace gpuferry::detail::cuda
