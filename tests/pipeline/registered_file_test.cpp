#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <numeric>
#include <tuple>

#include "gpuferry/gpuferry.hpp"
#include "tests/support/archives.hpp"
#include "tests/support/fixtures.hpp"
#include "tests/support/frameworks.hpp"
#include "tests/support/test_data.hpp"

namespace gpuferry::testing {
namespace {

/// No two of its words are alike, so a byte in the wrong place shows.
TestArray counted(std::size_t bytes, std::uint32_t first = 0x3000'0000) {
  TestArray array(DType::float32, {static_cast<std::int64_t>(bytes / 4)});
  auto* words = reinterpret_cast<std::uint32_t*>(array.bytes().data());
  std::iota(words, words + (bytes / 4), first);
  return array;
}

struct LargeFile {
  TemporaryFolder folder;
  std::filesystem::path path = folder / "large.npy";
  TestArray values = counted((100 * mib) + 12);

  LargeFile() { write_file(path, npy_bytes(values)); }
};

/// Whether a call has pinned more than its ring, which the engine keeps. It leaves nothing else.
bool has_registered(Rig& rig) {
  const Counters counters = rig.simulated().counters();
  rig.simulated().reset_peaks();
  CHECK(counters.pinned_bytes <= 32 * mib);
  return counters.peak_pinned_bytes > counters.pinned_bytes;
}

TEST_CASE("a few cores send a large file from its mapping, with the same result", "[registered]") {
  const LargeFile file;
  on_each(gpu_targets(), [&](Rig& rig) {
    const Stats read = rig.engine({.threads = 8}).stats(open({file.path}));
    for (const int threads : {1, 3}) {
      Engine engine = rig.engine({.threads = threads});
      CHECK(same_bits(content_of(rig, engine.upload(open({file.path}))), file.values));
      if (rig.is_simulated() && threads == 1) {
        CHECK(has_registered(rig));
      }
      CHECK(engine.stats(open({file.path})).to_bytes() == read.to_bytes());
    }
  });
}

TEST_CASE("so do they a checkpoint's tensors, and several files", "[registered]") {
  const TemporaryFolder folder;
  const NamedArrays tensors{{"a", counted((21 * mib) + 4)},
                            {"b", counted(100, 7)},
                            {"c", counted((2 * mib) - 4, 1)},
                            {"d", counted(mib / 2, 2)},
                            {"e", counted((75 * mib) + 20, 0x2000'0000)}};
  write_file(folder / "model.safetensors", safetensors_bytes(tensors));
  std::vector<std::filesystem::path> parts;
  std::string all;
  for (const auto& [name, values] : tensors) {
    write_file(parts.emplace_back(folder / (name + ".npy")), npy_bytes(values));
    all.append(reinterpret_cast<const char*>(values.bytes().data()), values.bytes().size());
  }
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 1});
    const std::vector<NamedArray> loaded = engine.load({folder / "model.safetensors"});
    CHECK((!rig.is_simulated() || has_registered(rig)));
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      CHECK(same_bits(content_of(rig, loaded.at(index).array), tensors[index].second));
    }
    const TestArray joined = content_of(rig, engine.upload(open(parts)));
    CHECK((!rig.is_simulated() || has_registered(rig)));
    CHECK(std::ranges::equal(joined.bytes(), bytes_of(all)));
  });
}

TEST_CASE("a file is only read where unregistering could hold up other work", "[registered]") {
  const LargeFile file;
  Embedding with;
  Engine engine = with.rig.engine({.threads = 1});
  const auto only_reads = [&](const DeviceArray& result) {
    CHECK(same_bits(content_of(with.rig, result), file.values));
    return !has_registered(with.rig);
  };
  CHECK(only_reads(engine.upload_async(open({file.path})).get()));
  CHECK(only_reads(engine.upload(open({file.path}), {}, {.non_blocking = true})));
  engine.synchronize();

  const DeviceBlock block(with.rig.device(), 16);
  with.rig.simulated().hold(with.side.get());
  with.fill(block.data(), 16, 1, with.side.get());
  CHECK(only_reads(engine.upload(open({file.path}), {}, with_current({lasting(with.side.get())}))));
  CHECK(only_reads(engine.upload(open({file.path}))));  // It does not know of that stream.
  with.rig.simulated().release(with.side.get());
  with.rig.device().synchronize(with.side.get());

  Batches batches = engine.batches({open({file.path})}, {.batch_size = 1 << 22});
  for (Epoch epoch = batches.next_epoch(); epoch.next();) {
  }
  CHECK_FALSE(has_registered(with.rig));
}

TEST_CASE("a file that cannot be registered is read", "[registered]") {
  const LargeFile file;
  Rig rig(Target::simulated, {.refuse_pin = true});
  CHECK(same_bits(content_of(rig, rig.engine({.threads = 1}).upload(open({file.path}))),
                  file.values));
}

TEST_CASE("a file that shrinks under its mapping is an error", "[registered]") {
  on_each(gpu_targets(), [](Rig& rig) {
    const TemporaryFolder folder;
    const std::filesystem::path path = folder / "model.safetensors";
    const TestArray values = counted(100 * mib);
    write_file(path, safetensors_bytes({{"w", values}}));
    Engine engine = rig.engine({.threads = 1});
    DeviceArray out = engine.device_empty(values.shape(), values.dtype());
    // A load checks for changes only at its end, so it tries to register a piece past the cut.
    const OutputFactory cut = [&](const ArrayInfo& /*result*/, int /*gpu*/) {
      std::filesystem::resize_file(path, 26 * mib);
      return MutableDeviceView{out.data(), out.dtype(), out.shape()};
    };
    CHECK(fails_with(ErrorKind::data, "model.safetensors",
                     [&] { std::ignore = engine.load({path}, cut, {}); }));
  });
}

}  // namespace
}  // namespace gpuferry::testing
