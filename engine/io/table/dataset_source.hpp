#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/io/table/dataset.hpp"

namespace gpuferry::detail {

/// The first few names, in quotes, for an error.
[[nodiscard]] std::string some_of(std::span<const std::string> names, std::size_t max_named = 12);

/// The type that holds the values of both, as NumPy promotes them.
[[nodiscard]] DType common_dtype(DType a, DType b);

/// The positions of some of `count` columns, each given by its name or else by its number. `names`
/// may be empty. `prefix` starts an error.
[[nodiscard]] std::vector<std::size_t> find_columns(std::span<const std::string> names,
                                                    std::size_t count,
                                                    std::span<const std::string> columns,
                                                    const std::string& prefix);

/// The fields of these columns, which must be numeric, or with no columns all numeric fields.
[[nodiscard]] std::vector<std::size_t> choose_fields(const Dataset& dataset,
                                                     std::span<const std::string> columns);

/// The fields that have a type, with those that count as text unless they are chosen.
[[nodiscard]] std::vector<std::size_t> typed_fields(const Dataset& dataset);

/// These fields as one array of their common type, in the row layout.
[[nodiscard]] ArrayInfo info_of(const Dataset& dataset, std::span<const std::size_t> fields);

/// These fields side by side, in this type.
[[nodiscard]] Record record_of(std::span<const std::size_t> fields, DType dtype);

/// The same in their common type, as far as that is known.
[[nodiscard]] Record record_of(const Dataset& dataset, std::span<const std::size_t> fields);

/// What `Dataset::read` returns, as the source of the array that `info` describes.
[[nodiscard]] std::shared_ptr<SerialSource> records_as(std::shared_ptr<SerialSource> records,
                                                       ArrayInfo info, std::string name);

/// The same records, on each of which `amend` has been called, by any thread.
[[nodiscard]] std::shared_ptr<SerialSource> amended_records(std::shared_ptr<SerialSource> records,
                                                            std::size_t record_bytes,
                                                            std::function<void(std::byte*)> amend);

/// Its elements, after a survey.
[[nodiscard]] std::shared_ptr<Source> read_fields(Dataset& dataset,
                                                  std::span<const std::size_t> fields,
                                                  std::size_t memory);

/// The same as the array that `info` describes, with each field in its own of `dtypes`. Those have
/// the size of the array's type.
[[nodiscard]] std::shared_ptr<Source> read_fields_as(Dataset& dataset,
                                                     std::span<const std::size_t> fields,
                                                     ArrayInfo info, std::span<const DType> dtypes,
                                                     std::size_t memory);

/// A dataset as users hold it. A job surveys the dataset and reads the fields that it needs.
class DatasetSource final : public Source {
 public:
  explicit DatasetSource(std::shared_ptr<Dataset> dataset) : dataset_(std::move(dataset)) {}

  [[nodiscard]] ArrayInfo info() const override;
  [[nodiscard]] std::string name() const override { return dataset_->name(); }
  [[nodiscard]] std::vector<Message> notes() const override { return dataset_->notes(); }
  [[nodiscard]] bool can_be_read_twice() const override { return dataset_->can_be_read_twice(); }
  [[nodiscard]] const std::shared_ptr<Dataset>& dataset() const noexcept { return dataset_; }

 private:
  std::shared_ptr<Dataset> dataset_;
};

}  // namespace gpuferry::detail
