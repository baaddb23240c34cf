#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>
#include <set>

#include "tools/python/binding/call.hpp"
#include "tools/python/binding/device_array.hpp"
#include "tools/python/binding/module.hpp"
#include "tools/python/binding/operand.hpp"

namespace gpuferry::python {
namespace {

using namespace nb::literals;

/// What a loader's epochs need of it, for as long as the last of them lives.
struct LoaderContext {
  nb::object engine;
  nb::object borrowed;  ///< The operands.
  bool yields_tuples = false;
  nb::tuple keys;  ///< Of batches that are dicts. Else empty.
  RunReport report{};

  /// Every epoch writes the one report. Nothing waits for this while it holds the GIL.
  std::recursive_mutex mutex{};

  std::set<std::string> warned{};  ///< The GIL guards it.

  [[nodiscard]] nb::object batch_of(std::vector<DeviceArray> arrays) const {
    if (nb::len(keys) != 0) {
      nb::dict batch;
      for (std::size_t index = 0; index < arrays.size(); ++index) {
        batch[keys[index]] = to_python(std::move(arrays[index]));
      }
      return batch;
    }
    nb::list batch;
    for (DeviceArray& array : arrays) {
      batch.append(to_python(std::move(array)));
    }
    return yields_tuples ? nb::object(nb::tuple(batch)) : nb::object(batch[0]);
  }

  /// A loader warns of each note once, however many epochs repeat it.
  void warn_of_new(const std::vector<Message>& notes) {
    std::vector<std::string> lines = to_lines(notes, Caller::python);
    std::erase_if(lines, [this](const std::string& line) { return !warned.insert(line).second; });
    warn_of(lines);
  }
};

class PyEpoch {
 public:
  PyEpoch(std::shared_ptr<LoaderContext> context, Epoch epoch)
      : context_(std::move(context)), epoch_(std::in_place, std::move(epoch)) {}

  nb::object next() {
    is_used_ = true;
    if (const nb::object start = std::exchange(restart_, {}); start.is_valid()) {
      const nb::object started = start();
      auto& fresh = nb::cast<PyEpoch&>(started);
      context_ = fresh.context_;
      epoch_.emplace(std::move(fresh.epoch_.value()));
      fresh.epoch_.reset();
    }
    if (!epoch_) {
      throw nb::stop_iteration();
    }
    if (running_) {
      throw nb::value_error("another thread is taking a batch from this epoch.");
    }
    std::optional<std::vector<DeviceArray>> arrays = take();
    if (!arrays) {
      keep_report(nb::cast<PyEngine&>(context_->engine), report_);
      close();
      context_->warn_of_new(report_.notes);
      throw nb::stop_iteration();
    }
    return context_->batch_of(*std::move(arrays));
  }

  /// Ends an epoch that has not been asked for a batch. If it is asked after all, it goes on as the
  /// epoch that `start` then returns. Until then the loader's next pass stays unstarted.
  void restart_if_unused(nb::object start) {
    if (!is_used_ && epoch_) {
      close();
      restart_ = std::move(start);
    }
  }

  void close() {
    restart_.reset();
    if (!running_) {
      const std::optional<Shared<Epoch>> closing = std::move(epoch_);
      epoch_.reset();
    }
  }

 private:
  std::optional<std::vector<DeviceArray>> take() {
    running_ = true;
    try {
      // A loop in C, such as `list(loader)`, looks for no signals itself.
      if (PyErr_CheckSignals() != 0) {
        throw nb::python_error();
      }
      auto arrays = without_gil([this] {
        const std::scoped_lock lock(context_->mutex);
        std::optional<std::vector<DeviceArray>> batch = (*epoch_)->next();
        if (!batch) {
          report_ = context_->report;
        }
        return batch;
      });
      running_ = false;
      return arrays;
    } catch (...) {
      running_ = false;
      close();
      throw;
    }
  }

  std::shared_ptr<LoaderContext> context_;
  std::optional<Shared<Epoch>> epoch_;
  RunReport report_;
  nb::object restart_;
  bool is_used_ = false;
  bool running_ = false;  ///< The GIL guards it.
};

struct PyBatches {
  std::shared_ptr<LoaderContext> context;
  Shared<Batches> batches;
};

void construct_array(BatchArray* self, std::size_t input, Columns columns, bool flat,
                     std::optional<Scaler> scaler, Name dtype) {
  new (self) BatchArray{.input = input,
                        .columns = std::move(columns),
                        .flat = flat,
                        .scaler = std::move(scaler),
                        .dtype = parsed(dtype, parse_dtype)};
}

PyBatches batches(nb::pointer_and_handle<PyEngine> self, const nb::list& data,
                  std::vector<BatchArray> arrays, bool yields_tuples, const nb::list& keys,
                  const CallArguments& arguments, const nb::kwargs& given) {
  BatchOptions options{.arrays = std::move(arrays)};
  read_option(given, "batch_size", options.batch_size);
  read_option(given, "shuffle", options.shuffle);
  read_option(given, "seed", options.seed);
  read_option(given, "shuffle_rows", options.shuffle_rows);
  read_option(given, "rank", options.rank);
  read_option(given, "world_size", options.world_size);
  read_option(given, "drop_last", options.drop_last);
  read_option(given, "even", options.even);
  read_option(given, "cache", options.cache);
  std::vector<Operand> operands;
  std::vector<Input> inputs;
  for (const nb::handle each : data) {
    inputs.push_back(operands.emplace_back(each).input());
  }
  const auto context =
      std::make_shared<LoaderContext>(nb::borrow(self.h), data, yields_tuples, nb::tuple(keys));
  const CallOptions call = watched(loader_options(arguments), context->report);
  PyBatches made{context, Shared(without_gil([&] {
                   return self.p->engine->batches(std::move(inputs), options, call);
                 }))};
  context->warn_of_new(without_gil([&] { return made.batches->notes(); }));
  return made;
}

}  // namespace

void bind_batches(nb::module_& module, nb::class_<PyEngine>& engine) {
  nb::class_<BatchArray>(module, "BatchArray", nb::is_final())
      .def("__init__", construct_array, "input"_a, "columns"_a, "flat"_a, "scaler"_a.none(),
           "dtype"_a.none());
  nb::class_<PyEpoch>(module, "Epoch", nb::is_final(), nb::is_weak_referenceable())
      .def("__iter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__next__", &PyEpoch::next)
      .def("restart_if_unused", &PyEpoch::restart_if_unused)
      .def("close", &PyEpoch::close, "Stop reading ahead, and end the epoch.");
  nb::class_<PyBatches>(module, "Batches", nb::is_final())
      .def("size", [](const PyBatches& self) { return self.batches->size(); })
      .def("next_epoch",
           [](const PyBatches& self) {
             return PyEpoch(self.context, without_gil([&] { return self.batches->next_epoch(); }));
           })
      .def("next_start",
           [](const PyBatches& self) {
             const EpochStart start = self.batches->next_start();
             return nb::make_tuple(start.epoch, start.batch);
           })
      .def(
          "set_epoch",
          [](const PyBatches& self, std::int64_t epoch, std::optional<std::int64_t> start_batch) {
            without_gil([&] { self.batches->set_epoch(epoch, start_batch); });
          },
          "epoch"_a, "start_batch"_a.none())
      .def("state_dict", [](const PyBatches& self) { return self.batches->state_dict(); })
      .def("load_state_dict", [](const PyBatches& self, const LoaderState& state) {
        without_gil([&] { self.batches->load_state_dict(state); });
      });
  engine.def("batches", batches);
}

}  // namespace gpuferry::python
