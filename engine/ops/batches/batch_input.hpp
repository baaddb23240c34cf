#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/exec/job.hpp"
#include "engine/exec/job_input.hpp"
#include "engine/ops/batches/sampler.hpp"
#include "engine/ops/scalers/scaler_state.hpp"
#include "gpuferry/batches.hpp"
#include "gpuferry/shape.hpp"
#include "kernels/take_rows/kernel.hpp"

namespace gpuferry::detail {

/// Where some elements of a row lie, from the row's own address.
struct RowPart {
  std::size_t element_size = 1;
  std::int64_t width = 0;
  std::int64_t start = 0;               ///< Of elements that are dense.
  std::vector<std::int64_t> offsets{};  ///< Of elements that are not.

  [[nodiscard]] std::size_t bytes() const noexcept {
    return static_cast<std::size_t>(width) * element_size;
  }

  /// This part of each of `rows`. `placed` is `offsets`, where the reader can reach them.
  [[nodiscard]] RowSet of(const RowSet& rows, const std::int64_t* placed) const noexcept {
    return {rows.data + start, rows.stride, element_size, width, offsets.empty() ? nullptr : placed,
            rows.bounds};
  }
};

/// The elements below an array's first axis, in row order. `columns` chooses indices of the last
/// axis, and is empty for all. Empty strides mean dense rows.
[[nodiscard]] RowPart part_of_row(const Shape& shape, const Strides& strides, DType dtype,
                                  std::span<const std::int64_t> columns = {});

/// How one array of every batch is made from the rows of an input.
struct ArraySpec {
  std::size_t input = 0;
  std::string prefix{};  ///< Starts an error.
  ArrayInfo taken{};     ///< The chosen columns of the whole input.
  RowPart part{};        ///< Where those are in a row that is on the device.

  std::optional<Scaling> scaling{};
  DType dtype = DType::float32;
  Shape shape{};  ///< Its first extent means nothing.

  /// Whether a kernel computes its values, and so may report a fault.
  [[nodiscard]] bool computes() const noexcept { return scaling || dtype != taken.dtype; }

  [[nodiscard]] std::size_t row_bytes() const noexcept {
    return static_cast<std::size_t>(part.width) * size_of(dtype);
  }
};

/// The columns that an array takes of an input. Empty: all numeric ones.
[[nodiscard]] std::vector<std::string> columns_of(const BatchArray& array,
                                                  const JobInput& job_input);

/// `taken` has the input's own names, or none.
[[nodiscard]] ArraySpec make_array_spec(const BatchArray& array, ArrayInfo taken, RowPart part,
                                        const JobInput& job_input);

/// An input of batches, made ready to be read in any order and any number of times.
struct BatchInput {
  JobInput job_input;  ///< In row order, and of known length.
  std::size_t row_bytes = 0;

  /// For a table: the rows of `job_input.dataset` in this form are what is read.
  std::optional<Record> record{};
  std::vector<std::int64_t> block_starts{};  ///< Empty if a read can start at any row.

  /// The smaller type that all its arrays have, if its rows are to cross the link in that.
  std::optional<DType> narrowed_to{};

  std::optional<RowSet> resident{};  ///< Its rows, if the device reads them where they lie.

  [[nodiscard]] std::int64_t rows() const noexcept { return job_input.info.shape.front(); }

  /// Of a table: the records that the epoch order reads, holding about `memory` bytes at most.
  /// So many `inputs` share the budgets.
  [[nodiscard]] JobInput read_records(Job& job, const EpochOrder& epoch_order, std::size_t memory,
                                      std::size_t inputs) const;
};

/// Surveys the job's input, and spills one that cannot be read out of order. Fills in the spec of
/// each array that comes from `input`, the number of that input.
[[nodiscard]] BatchInput make_batch_input(Job& job, std::size_t input,
                                          std::span<const BatchArray> arrays,
                                          std::span<ArraySpec> array_specs);

}  // namespace gpuferry::detail
