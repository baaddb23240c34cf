#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace gpuferry::detail {

/// Reads Thrift's compact protocol, in which Parquet stores its footer and its page headers.
///
///     reader.read_struct([&](int field) {
///       if (field == 3) {
///         rows = reader.integer();
///       }
///     });
///
/// A field or an element that its visitor does not read is skipped. Bytes that end early or are
/// malformed make it fail for good, after which every read gives nothing. It allocates nothing.
class ThriftReader {
 public:
  explicit ThriftReader(std::string_view bytes) : bytes_(bytes) {}

  [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }
  [[nodiscard]] std::size_t position() const noexcept { return position_; }
  void fail() noexcept;

  [[nodiscard]] std::int64_t integer();
  [[nodiscard]] bool boolean();

  /// For an enum of one byte. A number that does not fit becomes its `other`.
  template <class Enum>
  [[nodiscard]] Enum enumerator() {
    const std::int64_t number = integer();
    return number < 0 || number > 0xFF ? Enum::other : static_cast<Enum>(number);
  }

  /// Skips the value, and returns it as it is stored.
  std::string_view skip();

  /// Calls `visit(id)` for each field.
  template <class Visit>
  void read_struct(const Visit& visit) {
    enter(Type::structure);
    for (int id = 0; next_field(id); skip_unread()) {
      visit(id);
    }
    --depth_;
  }

  /// Calls `visit()` for each element.
  template <class Visit>
  void read_list(const Visit& visit) {
    enter(Type::list);
    for (Elements left = list_header(); left.count > 0 && !has_failed_; --left.count) {
      unread_ = left.type;
      visit();
      skip_unread();
    }
    --depth_;
  }

 private:
  enum class Type : std::uint8_t {
    none,
    yes,
    no,
    byte,
    int16,
    int32,
    int64,
    real,
    binary,
    list,
    set,
    map,
    structure,
    uuid
  };

  struct Elements {
    Type type;
    std::uint64_t count;
  };

  [[nodiscard]] static Type element_type(unsigned nibble);
  [[nodiscard]] std::uint8_t byte();
  [[nodiscard]] std::uint64_t varint();
  void advance(std::uint64_t bytes);
  void enter(Type expected);
  [[nodiscard]] bool next_field(int& id);
  [[nodiscard]] Elements list_header();
  void skip_map();
  void skip_unread();

  std::string_view bytes_;
  std::size_t position_ = 0;
  Type unread_ = Type::structure;  ///< The type of the value at `position_`, until it is read.
  int depth_ = 0;
  bool has_failed_ = false;
};

}  // namespace gpuferry::detail
