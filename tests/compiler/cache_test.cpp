// The kernel cache on disk.

#include <weft/runtime/files.h>
#include <weft/schedules/rules/model/machine_model.h>
#include <weft/weft.h>

#include <support/errors.h>
#include <support/temporary_directory.h>
#include <support/values.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <random>

namespace weft::testing {
namespace {

namespace fs = std::filesystem;

/// y[i, j] = scale · Σ x[i, k] · w[k, j] + table[j], defined anew each time as another process would.
struct Layer {
  struct Options {
    std::string name = "y";
    double scale = 2;
    double entry = 5;
    SizeHints hints = {};
    DType type = f32;
  };

  explicit Layer(const Options& options) {
    const Expr n = size_var("n", options.hints);
    x = placeholder("x", options.type, {n, 4});
    w = parameter("w", options.type, {4, 3});
    const Tensor table = constant("table", Buffer::of(options.type, {3}, {1, options.entry, 3}));
    const Axis k = reduce_axis("k", 4);
    const Tensor product = compute("product", {n, 3}, [&](Expr i, Expr j) { return sum(x(i, k) * w(k, j), {k}); });
    y = compute(options.name, {n, 3}, [&](Expr i, Expr j) { return product(i, j) * options.scale + table(j); });
  }

  Layer() : Layer(Options()) {}

  std::vector<Buffer> data(int64_t rows) const {
    return {Buffer::of(x.type(), {rows, 4}, values_of(random_buffer(i8, {rows, 4}, 1))), small_integers(w, 2)};
  }

  void check(const Kernel& kernel, int64_t rows = 5) const {
    EXPECT_EQ(values_of(kernel.run(data(rows))[0]), values_of(interpret({y}, {x, w}, data(rows))[0]));
  }

  Tensor x, w, y;
};

class Cache : public ::testing::Test {
 protected:
  /// Compiles a layer through the cache, checks its results, and says whether it was found there.
  bool finds(const Layer& layer = {}) const {
    const Kernel kernel = auto_compile({layer.y}, {layer.x, layer.w}, options);
    layer.check(kernel);
    return kernel.is_from_cache();
  }

  std::vector<fs::path> files() const { return {fs::directory_iterator(options.cache), fs::directory_iterator()}; }

  /// The second of two kernels for the schedule.
  Kernel cached(const Schedule& schedule, const std::vector<Tensor>& inputs) const {
    EXPECT_FALSE(compile(schedule, inputs, options).is_from_cache());
    Kernel kernel = compile(schedule, inputs, options);
    EXPECT_TRUE(kernel.is_from_cache());
    return kernel;
  }

  TemporaryDirectory folder;
  std::string warnings;
  CompileOptions options{.cache = folder / "deep/kernels", .warn = [&](const std::string& text) { warnings += text; }};
};

TEST_F(Cache, AWarmStartNeitherLowersNorGenerates) {
  EXPECT_FALSE(finds());
  const Layer layer;
  const Kernel kernel = auto_compile({layer.y}, {layer.x, layer.w}, options);
  EXPECT_TRUE(kernel.is_from_cache());
  for (const int64_t rows : {0, 1, 7, 300}) layer.check(kernel, rows);
  std::vector<std::string> phases;
  for (const Timing& phase : kernel.compile_times()) phases.push_back(phase.name);
  EXPECT_EQ(phases, (std::vector<std::string>{"cache.key", "cache.read", "llvm.link"}));
  EXPECT_EQ(files().size(), 1);
  EXPECT_EQ(warnings, "");
}

TEST_F(Cache, EachChangeOfTheDefinitionMisses) {
  const std::vector<Layer::Options> variants = {
      {}, {.name = "z"}, {.scale = 3}, {.entry = 6}, {.hints = {.typical = 8}}, {.hints = {.most = 8}}, {.type = f64}};
  for (const Layer::Options& variant : variants) EXPECT_FALSE(finds(Layer(variant)));
  for (const Layer::Options& variant : variants) EXPECT_TRUE(finds(Layer(variant)));
}

TEST_F(Cache, EachChangeOfTheSettingMisses) {
  const Layer layer;
  const auto& [x, w, y] = layer;
  EXPECT_FALSE(finds());
  EXPECT_FALSE(auto_compile({y}, {x, w}, options, false).is_from_cache());
  EXPECT_FALSE(auto_compile({y}, {w, x}, options).is_from_cache());
  EXPECT_FALSE(auto_compile({y}, {x, w, placeholder("unread", f32, {})}, options).is_from_cache());
  EXPECT_FALSE(auto_compile({y, y}, {x, w}, options).is_from_cache());
  EXPECT_FALSE(auto_compile({with_alternative(y, {"same", y})}, {x, w}, options).is_from_cache());

  Schedule schedule({y});
  cached(schedule, {x, w});
  schedule[y].unroll(schedule[y].axes()[1]);
  cached(schedule, {x, w});

  ++options.target.threads;
  EXPECT_FALSE(finds());
  options.target.l1_bytes *= 2;
  EXPECT_FALSE(finds());
  options.target.core.latency += 1;
  EXPECT_FALSE(finds());
  MachineModel model = rules::model_of(options.target);
  for (int i = 0; i < 2; ++i) {
    model.gigahertz += 1;
    options.target.model = std::make_shared<MachineModel>(model);
    EXPECT_FALSE(finds());
  }
}

TEST_F(Cache, ADamagedEntryIsCompiledAgainAndReplaced) {
  finds(Layer({.scale = 3}));
  const std::string foreign = read_file(files().at(0));
  fs::remove(files().at(0));
  finds();
  const fs::path path = files().at(0);
  const std::string whole = read_file(path);
  ASSERT_TRUE(whole.starts_with("weft.kernel 1 "));

  std::vector<std::string> damaged = {"",
                                      foreign,
                                      whole + "x",
                                      whole.substr(0, 20),
                                      whole.substr(0, whole.size() - 1),
                                      "weft.kernel 2" + whole.substr(13),
                                      "weft.kernel 1 99999999999999 -5 0\n"};
  std::mt19937 random(1);
  for (int i = 0; i < 4; ++i) damaged.emplace_back(whole)[random() % whole.size()] ^= 1;
  for (const std::string& contents : damaged) {
    write_file(path, contents);
    EXPECT_FALSE(finds());
    EXPECT_TRUE(finds());
  }
  EXPECT_EQ(warnings, "");
}

TEST_F(Cache, APipeOrALinkInAnEntrysPlaceIsReplaced) {
  finds();
  const fs::path path = files().at(0);
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_FALSE(finds());
  EXPECT_TRUE(finds());

  fs::remove(path);
  fs::create_symlink(folder.write("notes", "mine"), path);
  EXPECT_FALSE(finds());
  EXPECT_TRUE(finds());
  EXPECT_EQ(read_file(folder / "notes"), "mine");
}

TEST_F(Cache, AFolderThatCannotBeWrittenCostsAWarning) {
  options.cache = folder.write("file", "") + "/kernels";
  EXPECT_FALSE(finds());
  EXPECT_TRUE(contains(warnings, {"not cached", "cannot create the folder"}));
}

TEST_F(Cache, AFullDiskLeavesNoFile) {
  rlimit old{};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit small{100, old.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const bool found = finds();
  setrlimit(RLIMIT_FSIZE, &old);
  std::signal(SIGXFSZ, handler);
  EXPECT_FALSE(found);
  EXPECT_TRUE(contains(warnings, {"not cached", "cannot write"}));
  EXPECT_TRUE(files().empty());
}

TEST_F(Cache, ManyMayFillItAtOnce) {
  std::vector<std::future<bool>> users;
  for (int i = 0; i < 6; ++i) users.push_back(std::async(std::launch::async, [&] { return finds() || finds(); }));
  for (std::future<bool>& user : users) EXPECT_TRUE(user.get());
  EXPECT_EQ(files().size(), 1);
}

TEST_F(Cache, ACachedKernelVerifiesProfilesAndChecksItsSizes) {
  const Layer::Options bounded{.hints = {.most = 9}};
  const Layer first(bounded), layer(bounded);
  const Kernel fresh = auto_compile({first.y}, {first.x, first.w}, options);
  const Kernel kernel = auto_compile({layer.y}, {layer.x, layer.w}, options);
  ASSERT_TRUE(kernel.is_from_cache());
  const std::vector<Buffer> data = layer.data(9), outputs = kernel.run(data);
  EXPECT_TRUE(verify(kernel.bind({data[1]}), {data[0]}).ok);
  EXPECT_EQ(kernel.scratch_bytes(data), fresh.scratch_bytes(data));
  EXPECT_EQ(kernel.packed_bytes(), fresh.packed_bytes());
  EXPECT_EQ(kernel.profile(data, outputs).size(), fresh.profile(data, outputs).size());
  EXPECT_EQ(kernel.profile(data, outputs).back().name, "y");
  EXPECT_TRUE(fails_with<CallError>([&] { kernel.run(layer.data(10)); }, {"'n' is at most 9"}));
}

TEST_F(Cache, ACachedKernelTakesViewsAndUpdatesInPlace) {
  const Tensor x = placeholder("x", f32, {2, 3});
  const Tensor twice = compute("twice", {2, 3}, [&](Expr i, Expr j) { return x(i, j) * 2; });
  const Kernel kernel = cached(auto_schedule({twice}), {x});
  const Buffer whole = Buffer::of(f32, {2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Buffer crop = Buffer::view(whole.data(), f32, {2, 3}, {4, 1});
  kernel.run({crop}, {crop});
  EXPECT_EQ(values_of(whole), (Values{2, 4, 6, 4, 10, 12, 14, 8}));

  const Tensor mirrored = compute("mirrored", {2, 3}, [&](Expr i, Expr j) { return x(i, 2 - j); });
  const Kernel other = cached(auto_schedule({mirrored}), {x});
  EXPECT_TRUE(fails_with<CallError>([&] { other.run({crop}, {crop}); }, {"'mirrored' reads other elements of 'x'"}));
}

TEST_F(Cache, ACachedKernelReportsIndicesAndNegativeExtents) {
  const Expr n = size_var("n");
  const Tensor at = placeholder("at", i64, {n}), table = constant("table", Buffer::of(f32, {2}, {7, 8}));
  const Tensor inner = compute("inner", {(n - 2) / 2}, [&](Expr i) { return table(at(i)); });
  const Tensor y = compute("y", {}, [&] {
    const Axis k = reduce_axis("k", (n - 2) / 2);
    return sum(inner(k), {k});
  });
  const Kernel kernel = cached(Schedule({y}), {at});
  EXPECT_EQ(values_of(kernel.run({Buffer::of(i64, {6}, {1, 0, 0, 0, 0, 0})})[0]), Values{15});
  EXPECT_TRUE(fails_with<CallError>([&] { kernel.run({Buffer::of(i64, {4}, {2, 0, 0, 0})}); }, {"'table'", "is 2"}));
  EXPECT_TRUE(fails_with<CallError>([&] { kernel.run({Buffer(i64, {1})}); }, {"'inner'", "negative extent"}));
}

TEST_F(Cache, ACachedKernelIsNamedForPerf) {
  const Layer layer({.name = "named_from_the_cache"});
  finds(layer);
  options.perf_map = true;
  EXPECT_TRUE(finds(layer));
  const std::string map = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  EXPECT_TRUE(contains(read_file(map), {" weft:named_from_the_cache\n"}));
  fs::remove(map);
}

}  // namespace
}  // namespace weft::testing
