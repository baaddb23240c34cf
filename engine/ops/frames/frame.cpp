#include "gpuferry/frame.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <variant>

#include "engine/core/names.hpp"
#include "engine/exec/access.hpp"
#include "engine/exec/memory_view.hpp"
#include "gpuferry/error.hpp"
#include "gpuferry/frame_options.hpp"
#include "kernels/frames/images.hpp"

namespace gpuferry {
namespace {

template <std::size_t count>
using Names = std::array<std::string_view, count>;

constexpr Names<10> pixel_format_names{"rgb",  "bgr",      "rgba", "bgra", "gray",
                                       "nv12", "nv12_709", "bc1",  "bc3",  "bc4"};

/// The input's bytes, in host or device memory, with explicit strides.
HostView byte_view_of(const Input& input) {
  const auto& data = detail::Access::data(input);
  HostView view;
  if (const auto* host = std::get_if<HostView>(&data)) {
    view = *host;
  } else if (const auto* device = std::get_if<DeviceView>(&data)) {
    view = {device->data, device->dtype, device->shape, device->strides};
  } else {
    throw Error(ErrorKind::argument, "a source is no frame. Give a view or an array.");
  }
  if (view.dtype != DType::uint8) {
    throw Error(ErrorKind::argument,
                fmt::format("the frame is {}. Give uint8 pixels.", name_of(view.dtype)));
  }
  static_cast<void>(detail::span_of(view, "frame"));
  if (view.strides.empty()) {
    view.strides = dense_strides(view.shape, view.dtype);
  }
  return view;
}

void check_image_shape(const Shape& shape, PixelFormat format) {
  const detail::CellShape cell = detail::cell_of(format);
  const bool has_chroma = detail::has_chroma(format);
  const bool has_cells =
      shape.size() == 3 ? shape[2] == cell.bytes : shape.size() == 2 && cell.bytes == 1;
  if (!has_cells || (has_chroma && shape[0] % 3 != 0) ||
      std::max(shape[0], shape[1]) > 2 * max_frame_side) {
    const std::string wanted = has_chroma ? "(height * 3 / 2, width), with an even height"
                                          : fmt::format("(height{0}, width{0}, {1})",
                                                        cell.shift != 0 ? " / 4" : "", cell.bytes);
    throw Error(ErrorKind::argument,
                fmt::format("the frame has the shape {}, and {} needs {}, up to {} pixels a side.",
                            to_string(shape), name_of(format), wanted, max_frame_side));
  }
}

Frame frame_in(const HostView& view, PixelFormat format, const Input& input) {
  const Shape& shape = view.shape;
  check_image_shape(shape, format);
  const detail::CellShape cell = detail::cell_of(format);
  const std::int64_t row_bytes = shape[1] * cell.bytes;
  const std::int64_t pitch = shape[0] > 1 ? view.strides[0] : row_bytes;
  const bool has_dense_rows =
      (shape[1] <= 1 || view.strides[1] == cell.bytes) && (cell.bytes == 1 || view.strides[2] == 1);
  if (element_count(shape) != 0 && (!has_dense_rows || pitch < row_bytes)) {
    throw Error(ErrorKind::argument,
                fmt::format("the frame has the strides {}, and needs dense rows from top to "
                            "bottom. Make a contiguous copy.",
                            to_string(view.strides)));
  }
  const std::int64_t rows = detail::has_chroma(format) ? shape[0] / 3 * 2 : shape[0];
  return {.data = view.data,
          .bytes = detail::span_of(view, "frame").bytes,
          .width = static_cast<int>(shape[1] << cell.shift),
          .height = static_cast<int>(rows << cell.shift),
          .pitch = pitch,
          .format = format,
          .array = detail::Access::buffer(input)};
}

}  // namespace

PixelFormat parse_pixel_format(std::string_view name) {
  return static_cast<PixelFormat>(detail::index_of_name(name, pixel_format_names, "pixel format"));
}

Channels parse_channels(std::string_view name) {
  constexpr Names<3> names{"rgb", "bgr", "gray"};
  return static_cast<Channels>(detail::index_of_name(name, names, "order of channels"));
}

Filter parse_filter(std::string_view name) {
  constexpr Names<3> names{"nearest", "bilinear", "antialias"};
  return static_cast<Filter>(detail::index_of_name(name, names, "filter"));
}

FrameFit parse_frame_fit(std::string_view name) {
  constexpr Names<3> names{"stretch", "letterbox", "crop"};
  return static_cast<FrameFit>(detail::index_of_name(name, names, "fit"));
}

FrameLayout parse_frame_layout(std::string_view name) {
  constexpr Names<2> names{"nchw", "nhwc"};
  return static_cast<FrameLayout>(detail::index_of_name(name, names, "layout"));
}

std::string_view name_of(PixelFormat format) noexcept {
  return pixel_format_names[static_cast<std::size_t>(format)];
}

Frame frame_of(const Input& image, PixelFormat format) {
  return frame_in(byte_view_of(image), format, image);
}

std::vector<Frame> frames_of(const Input& images, PixelFormat format) {
  const HostView all = byte_view_of(images);
  if (all.shape.empty() || all.shape.front() == 0) {
    return {};
  }
  const HostView first{all.data, all.dtype, Shape(all.shape.begin() + 1, all.shape.end()),
                       Strides(all.strides.begin() + 1, all.strides.end())};
  std::vector<Frame> frames(static_cast<std::size_t>(all.shape.front()),
                            frame_in(first, format, images));
  for (std::size_t index = 1; index < frames.size() && frames[index].bytes != 0; ++index) {
    frames[index].data = static_cast<const std::byte*>(frames[index - 1].data) + all.strides[0];
  }
  return frames;
}

FrameBox FrameMapping::to_source(const FrameBox& box) const noexcept {
  const auto across = [this](double x) {
    return source.x + (std::clamp((x - target.x) / target.width, 0.0, 1.0) * source.width);
  };
  const auto down = [this](double y) {
    return source.y + (std::clamp((y - target.y) / target.height, 0.0, 1.0) * source.height);
  };
  return {across(box.left), down(box.top), across(box.right), down(box.bottom)};
}

}  // namespace gpuferry
