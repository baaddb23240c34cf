#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpuferry/array.hpp"
#include "gpuferry/files.hpp"
#include "gpuferry/message.hpp"
#include "gpuferry/operand.hpp"

// The arguments of `Engine::load` and `Engine::save`, and `inspect`, which reads only headers.
namespace gpuferry {

/// What is taken of one axis, by NumPy's rules. `{{}, {768, 1536}}` is `[:, 768:1536]`.
struct Slice {
  enum class Kind : std::uint8_t { range, index, ellipsis };

  std::optional<std::int64_t> start{};
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
  Kind kind = Kind::range;

  /// One position, which removes the axis.
  [[nodiscard]] static Slice at(std::int64_t index) {
    return {.start = index, .kind = Kind::index};
  }

  /// All of as many axes as the other slices leave.
  [[nodiscard]] static Slice ellipsis() { return {.kind = Kind::ellipsis}; }
};

struct LoadOptions {
  /// What arrays are converted to. Of a safetensors checkpoint only the floats of 16 bits or more
  /// are, unless `columns` names others. Default: their own types.
  std::optional<DType> dtype{};

  /// The arrays to take from npz and safetensors files, else the columns to take. Default: all.
  std::vector<std::string> columns{};

  OpenOptions open{};

  /// The part to take of some named arrays. Nothing else of them crosses the link.
  std::map<std::string, std::vector<Slice>> slices{};

  /// For a load into outputs: whether a name that only one side has is an error. If not, the report
  /// lists such names.
  bool strict = true;
};

struct NamedArray {
  std::optional<std::string> name;  ///< Unset for the one array of an npy file or a table.
  DeviceArray array;
};

/// An array that was loaded into memory from an `OutputFactory`.
struct NamedAllocation {
  std::optional<std::string> name;  ///< As in `NamedArray`.
  std::size_t index = 0;            ///< Of the factory's call. Tied arrays share one.
};

struct NamedInput {
  std::string name;
  Input array;
};

struct NamedOutput {
  std::string name;
  Output array;
};

using Metadata = std::map<std::string, std::string>;

struct SaveOptions {
  Metadata metadata{};

  /// With it the path is a folder of shards and their index. A shard has at most so many bytes of
  /// data, or else one array.
  std::optional<std::size_t> shard_size{};
};

/// An array of a file, or a column of a table.
struct FileEntry {
  std::string name;  ///< "data" for the one array of an npy file.

  /// Unset for a column that is not numeric, and for an array that cannot be read, which has a
  /// note. Of text it is what the first rows show.
  std::optional<DType> dtype{};

  Shape shape{};  ///< The first extent is `unknown_length` where only reading would tell.
  std::optional<std::size_t> bytes{};

  /// The earlier entry whose values it shares, if it was saved as a tied weight.
  std::optional<std::string> tied_to{};
};

struct FileInfo {
  enum class Kind : std::uint8_t { named_arrays, array, table };

  Kind kind = Kind::named_arrays;
  std::vector<FileEntry> entries{};
  Metadata metadata{};           ///< Of safetensors files.
  std::vector<Message> notes{};  ///< On what is left out.
};

/// Lists what the files hold. Named arrays are listed as `Engine::load` would give them with these
/// options. Of other files only `options.open` counts.
[[nodiscard]] FileInfo inspect(const Paths& paths, const LoadOptions& options = {});

/// The same for the one array or table of a source.
[[nodiscard]] FileInfo inspect(const std::shared_ptr<Source>& source);

}  // namespace gpuferry
