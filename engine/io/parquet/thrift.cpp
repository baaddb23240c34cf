#include "engine/io/parquet/thrift.hpp"

#include <utility>

namespace gpuferry::detail {
namespace {

constexpr int max_thrift_depth = 64;

std::int64_t from_zigzag(std::uint64_t value) {
  return static_cast<std::int64_t>((value >> 1U) ^ (0 - (value & 1U)));
}

}  // namespace

void ThriftReader::fail() noexcept {
  has_failed_ = true;
  position_ = bytes_.size();
}

std::uint8_t ThriftReader::byte() {
  if (position_ == bytes_.size()) {
    fail();
    return 0;
  }
  return static_cast<std::uint8_t>(bytes_[position_++]);
}

std::uint64_t ThriftReader::varint() {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const std::uint8_t next = byte();
    value |= std::uint64_t{next & 0x7FU} << shift;
    if (next < 0x80) {
      return value;
    }
  }
  fail();
  return 0;
}

void ThriftReader::advance(std::uint64_t bytes) {
  if (bytes > bytes_.size() - position_) {
    fail();
  } else {
    position_ += bytes;
  }
}

std::int64_t ThriftReader::integer() {
  const Type type = std::exchange(unread_, Type::none);
  if (type < Type::int16 || type > Type::int64) {
    fail();
  }
  return from_zigzag(varint());
}

bool ThriftReader::boolean() {
  const Type type = std::exchange(unread_, Type::none);
  if (type != Type::yes && type != Type::no) {
    fail();
  }
  return type == Type::yes;
}

void ThriftReader::enter(Type expected) {
  if (++depth_ > max_thrift_depth || unread_ != expected) {
    fail();
  }
  unread_ = Type::none;
}

bool ThriftReader::next_field(int& id) {
  const unsigned header = byte();
  unread_ = static_cast<Type>(header & 0xFU);
  if (unread_ == Type::none) {
    return false;
  }
  const std::int64_t step = header >> 4U;
  id = static_cast<std::int16_t>(step != 0 ? id + step : from_zigzag(varint()));
  return true;
}

// A field's header holds its boolean, but an element takes a byte. So every element has a size, and
// a count that is too large soon meets the end.
ThriftReader::Type ThriftReader::element_type(unsigned nibble) {
  const auto type = static_cast<Type>(nibble & 0xFU);
  return type <= Type::no ? Type::byte : type;
}

ThriftReader::Elements ThriftReader::list_header() {
  const unsigned header = byte();
  return {element_type(header), header >> 4U == 0xF ? varint() : header >> 4U};
}

void ThriftReader::skip_map() {
  enter(Type::map);
  std::uint64_t count = varint();
  const unsigned types = count != 0 ? byte() : 0;
  for (; count > 0 && !has_failed_; --count) {
    for (const unsigned nibble : {types >> 4U, types}) {
      unread_ = element_type(nibble);
      skip_unread();
    }
  }
  --depth_;
}

void ThriftReader::skip_unread() {
  switch (unread_) {
    case Type::none:
    case Type::yes:
    case Type::no:
      break;
    case Type::byte:
      advance(1);
      break;
    case Type::int16:
    case Type::int32:
    case Type::int64:
      static_cast<void>(varint());
      break;
    case Type::real:
      advance(8);
      break;
    case Type::uuid:
      advance(16);
      break;
    case Type::binary:
      advance(varint());
      break;
    case Type::set:
    case Type::list:
      unread_ = Type::list;
      read_list([] {});
      break;
    case Type::map:
      skip_map();
      break;
    case Type::structure:
      read_struct([](int /*field*/) {});
      break;
    default:
      fail();
  }
  unread_ = Type::none;
}

std::string_view ThriftReader::skip() {
  const std::size_t start = position_;
  skip_unread();
  return bytes_.substr(start, position_ - start);
}

}  // namespace gpuferry::detail
