#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tools/python/binding/call.hpp"
#include "tools/python/binding/tensors.hpp"

namespace gpuferry::python {

/// One side of a call on the short path: plain tensors in row order, all on one device.
class TensorList {
 public:
  /// False if the short path does not take it.
  bool add(nb::handle object) {
    std::optional<ImportedTensor> tensor = object ? read_plain_tensor(object) : std::nullopt;
    if (!tensor || (!views.empty() && tensor->gpu != gpu)) {
      return false;
    }
    gpu = tensor->gpu;
    objects.append(object);
    const HostView& view = views.emplace_back(std::move(tensor->view));
    return view.strides.empty() || is_dense(view.shape, view.strides, view.dtype, Layout::rows);
  }

  /// Adds a tensor, or the values of a dict, a list or a tuple that holds nothing else.
  bool add_all(nb::handle tree) {
    const auto add_each = [this](const auto& values) {
      views.reserve(nb::len(values));
      for (const nb::handle value : values) {
        if (!add(value)) {
          return false;
        }
      }
      return !views.empty();
    };
    if (is_dict(tree)) {
      return add_each(nb::list(tree.attr("values")()));
    }
    return is_sequence(tree) ? add_each(nb::tuple(tree)) : add(tree);
  }

  /// Adds the tensors that `out` has under the keys of `tree`, if it has no others.
  bool add_matching(nb::handle out, nb::handle tree) {
    if (!is_dict(tree) || !is_dict(out)) {
      return is_tree(tree) == is_tree(out) && is_sequence(tree) == is_sequence(out) && add_all(out);
    }
    for (const nb::handle key : tree) {
      if (!add(PyDict_GetItem(out.ptr(), key.ptr()))) {
        return false;
      }
    }
    return nb::len(out) == views.size();
  }

  void add_new_like(const TensorList& sources, const TensorPlace& place) {
    static const nb::handle dtype = PyUnicode_InternFromString("dtype");
    gpu = place.gpu;
    views = sources.views;
    for (std::size_t index = 0; index < views.size(); ++index) {
      objects.append(new_tensor(sources.objects[index].attr(dtype), views[index], place));
    }
  }

  /// Whether two start at one address, so that they may be tied.
  [[nodiscard]] bool may_be_tied() const {
    if (views.size() == 1) {
      return false;
    }
    std::vector<const void*> starts(views.size());
    std::ranges::transform(views, starts.begin(), &HostView::data);
    std::ranges::sort(starts);
    return std::ranges::adjacent_find(starts) != starts.end();
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = 0;
    for (const HostView& view : views) {
      total += byte_count(view.shape, view.dtype);
    }
    return total;
  }

  /// For a call that may leave work in flight. Their stream guards tensors on a GPU.
  void lend_to(Call& call) const {
    for (std::size_t index = 0; gpu < 0 && index < views.size(); ++index) {
      call.borrow_storage(objects[index]);
    }
  }

  /// Each of these uses the view up.
  [[nodiscard]] Input input(std::size_t index) {
    return gpu < 0 ? Input(std::move(views[index]))
                   : Input(recast<DeviceView>(std::move(views[index])));
  }
  [[nodiscard]] Output output(std::size_t index) {
    return gpu < 0 ? Output(recast<MutableHostView>(std::move(views[index])))
                   : Output(recast<MutableDeviceView>(std::move(views[index])));
  }
  template <class Operand>
  [[nodiscard]] std::vector<Operand> all(Operand (TensorList::*make)(std::size_t)) {
    std::vector<Operand> operands;
    operands.reserve(views.size());
    for (std::size_t index = 0; index < views.size(); ++index) {
      operands.push_back((this->*make)(index));
    }
    return operands;
  }

  /// Another subclass of dict may list its keys and its values in different orders.
  static bool is_dict(nb::handle tree) {
    static constinit PyObject* ordered = nullptr;
    if (ordered == nullptr) {
      ordered = nb::object(nb::module_::import_("collections").attr("OrderedDict")).release().ptr();
    }
    return PyDict_CheckExact(tree.ptr()) || tree.type().is(ordered);
  }
  static bool is_sequence(nb::handle tree) {
    return PyList_CheckExact(tree.ptr()) || PyTuple_CheckExact(tree.ptr());
  }
  static bool is_tree(nb::handle data) { return is_dict(data) || is_sequence(data); }

  nb::list objects;
  std::vector<HostView> views;
  int gpu = -1;
};

}  // namespace gpuferry::python
