"""What the C++ examples assume, beyond `engine`, `rows`, `values` and `stream`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Setting:
    #: An expression that is true afterwards.
    leaves: str = "true"
    #: Declarations that come before the example.
    given: str = ""
    #: "gpu", or a library: "arrow" or "vulkan".
    needs: str = ""
    replace: dict[str, str] = field(default_factory=dict)
    #: For an example that returns early where it fails.
    returns: str = "int"


TABLE = 'gpuferry::open("features.npy")'

SETTINGS = {
    "README": Setting("scaled.host().shape()[0] == 5000"),
    "arrow-and-parquet#tables-in-memory-and-streams": Setting(
        "stats.rows() == 5000",
        'const auto file = *arrow::io::ReadableFile::Open("sales.arrows");'
        "const auto reader = *arrow::ipc::RecordBatchStreamReader::Open(file);",
        needs="arrow",
        returns="arrow::Status",
    ),
    "bandwidth#from-c": Setting(
        "gpus.size() == 1 && gpus[0].failure.empty()",
        needs="gpu",
        replace={'"cuda:0"': '"cuda:0", .bytes = 4 << 20'},
    ),
    "batches": Setting(
        "trained == 10 * 10000",
        "std::int64_t trained = 0;"
        "const auto train = [&](const auto& x, const auto&) { trained += x.shape()[0]; };",
    ),
    "batches#training-and-validation-rows": Setting(
        "engine.stats(training).rows() + engine.stats(validation).rows() == 5000"
        " && engine.stats(latest).rows() == 1000",
        f"const auto table = {TABLE}; gpuferry::Scaler scaler;",
    ),
    "batches#resuming": Setting(
        "resumed.next_epoch().next().value()[0].shape()[0] == 5000 - 4096",
        f"const auto table = {TABLE}; const gpuferry::BatchOptions options{{.batch_size = 4096}};"
        "auto batches = engine.batches({table}, options); batches.set_epoch(3, 1);",
    ),
    "checkpoints#from-c": Setting(
        'info.metadata.at("step") == "7" && engine.stats(half)[0].max == 3', "values[16] = 3;"
    ),
    "cpp": Setting('stats.rows() == rows && std::filesystem::exists("scaled.npy")'),
    "cpp#calls-that-do-not-wait": Setting("back.values<float>()[5] == 3", "values[5] = 3;"),
    "cpp#your-own-kernel": Setting(
        'engine.stats(gpuferry::open("out.npy")).rows() == 5000',
        f'const auto source = {TABLE}; const auto sink = gpuferry::create("out.npy");',
        needs="gpu",
    ),
    "cpp#your-own-reduction": Setting(
        "engine.stats(totals)[0].sum == 5000 * 8",
        f"const auto source = {TABLE}; const std::vector<int> zeros(16);"
        "auto totals = engine.upload(gpuferry::host_view(zeros));"
        "int* counts = totals.data<int>();",
        needs="gpu",
    ),
    "files#loading-onto-the-gpu": Setting(
        "weights.size() == 2 && some.size() == 1 && table.shape()[0] == 20"
    ),
    "frames": Setting(
        "result.images.shape()[3] == 640",
        "const std::size_t size = 1080 * 7936;"
        "const std::vector<char> camera(size);"
        "const char* pixels = camera.data();",
    ),
    "mirror": Setting("values[0] == 7 && values[100] == 1", "const unsigned blocks = 1;"),
    "reports": Setting(
        'report.bytes > 0 && std::filesystem::exists("run.html")', f"const auto input = {TABLE};"
    ),
    "rows": Setting("engine.stats(vectors)[0].sum == 6", "values[7 * 32] = 3;"),
    "scalers": Setting("scaled.device().shape()[1] == 3"),
    "scalers#fitting-in-parts": Setting(
        "scaler.is_fitted()",
        f"gpuferry::Engine one, another; const auto first = {TABLE}, second = {TABLE};",
    ),
    "sending-less#packing": Setting("stats.rows() == 5000"),
    "sending-less#unified-memory": Setting(
        "stats.rows() == rows",
        "const auto fill = [&](const gpuferry::MutableHostView& view) {"
        "  engine.copy(gpuferry::host_view(values.data(), {rows, 32}), view);"
        "};",
    ),
    "vulkan": Setting(
        "shown == 3",
        "Renderer renderer;"
        "const auto [get, instance, physical_device, device, transfer_queue, transfer_family,"
        "            timeout] = renderer.context.for_gpuferry();"
        "const auto image = renderer.target.image.get();"
        "const auto memory = renderer.target.memory.owned.get();"
        "const auto size = renderer.bytes();"
        "const auto usage = image_usage;"
        "const auto timeline = renderer.timeline.get();"
        "const auto render = [&](auto wait, auto signal) { renderer.render(wait, signal); };"
        "int shown = 0;"
        "const auto run_model = [&](const gpuferry::DeviceArray&) { ++shown; };",
        needs="vulkan",
        replace={"free = 0;;": "free = 0; free < 6;"},
    ),
}
