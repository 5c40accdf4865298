// The functions of an exported kernel, called through its shared library.

#include <weft/runtime/files.h>
#include <weft/weft.h>

#include <dlfcn.h>
#include <dlpack/dlpack.h>

#include <array>
#include <atomic>
#include <thread>

#include "support/errors.h"
#include "support/guarded_view.h"
#include "support/temporary_directory.h"
#include "support/values.h"

namespace weft::testing {
namespace {

constexpr int ok = 0, bad_argument = 2, out_of_memory = 3, out_of_range = 4;

class Exported : public ::testing::Test {
 protected:
  void TearDown() override {
    if (library != nullptr) {
      reinterpret_cast<void (*)(void*)>(dlsym(library, "k_free"))(kernel);
      dlclose(library);
    }
    for (DLManagedTensor* tensor : lent) tensor->deleter(tensor);
  }

  void load(const Schedule& schedule, const std::vector<Tensor>& inputs, const std::vector<Buffer>& stored = {}) {
    export_kernel(schedule, inputs, folder / "k", {.parameters = stored, .shared = true});
    library = dlopen((folder / "k.so").c_str(), RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
  }

  template <class... Pointers>
  int call(const char* name, Pointers... pointers) const {
    return reinterpret_cast<int (*)(Pointers...)>(dlsym(library, name))(pointers...);
  }

  template <class... Tensors>
  int bind(Tensors... tensors) {
    return call("k_bind", &kernel, tensors..., pool, message.data());
  }

  template <class... Tensors>
  int run(Tensors... tensors) {
    return call("k_run", kernel, tensors..., pool, message.data());
  }

  DLTensor* lend(const Buffer& buffer) { return &lent.emplace_back(to_dlpack(buffer))->dl_tensor; }

  ::testing::AssertionResult failed(int status, int expected, std::initializer_list<std::string_view> parts) const {
    if (status != expected)
      return ::testing::AssertionFailure() << "the status is " << status << ": " << message.data();
    return contains(message.data(), parts);
  }

  TemporaryDirectory folder;
  void* library = nullptr;
  void* kernel = nullptr;
  const ThreadPool* pool = nullptr;
  std::array<char, 512> message = {};
  std::vector<DLManagedTensor*> lent;
};

/// Has a size variable, a table, a stage that runs at bind, a parameter that runs read, and scratch of both kinds.
struct Network {
  Expr n = size_var("n");
  Tensor x = placeholder("x", f32, {n, 2}), w = parameter("w", f32, {2}), b = parameter("b", f32, {});
  Tensor signs = constant("signs", Buffer::of(f32, {2}, {1, -1}));
  Tensor doubled = compute("doubled", {2}, [&](Expr j) { return w(j) * 2; });
  Tensor packed = compute("packed", {2}, [&](Expr j) { return doubled(j) + 1; });
  Tensor scaled = compute("scaled", {n, 2}, [&](Expr i, Expr j) { return x(i, j) * packed(j) * signs(j); });
  Tensor shifted = compute("shifted", {n, 2}, [&](Expr i, Expr j) { return scaled(i, j) + b(); });
  Tensor y = compute("y", {2, n}, [&](Expr j, Expr i) { return shifted(i, j); });
  std::vector<Buffer> parameters = {Buffer::of(f32, {2}, {1, 2}), Buffer::scalar(100.0F)};

  Schedule schedule() const {
    Schedule result({y});
    const Axis j = result[y].axes()[0];
    result[shifted].compute_at(result[y].parallel(j), j);
    return result;
  }

  static Values expected(const Buffer& x) {
    Values values;
    for (int64_t i = 0; i < x.shape()[0]; ++i) values.push_back(100 + 3 * x.get(2 * i));
    for (int64_t i = 0; i < x.shape()[0]; ++i) values.push_back(100 - 5 * x.get(2 * i + 1));
    return values;
  }

  static Buffer rows(int64_t count) {
    return Buffer::of(f32, {count, 2}, values_of(random_buffer(i32, {count, 2}, count)));
  }
};

TEST_F(Exported, ServesEverySizeAndOutlivesItsParameters) {
  const Network net;
  load(net.schedule(), {net.w, net.x, net.b});
  ASSERT_EQ(bind(lend(net.parameters[0]), lend(net.parameters[1])), ok) << message.data();
  for (const Buffer& parameter : net.parameters) parameter.set(0, -7);
  for (const int64_t count : {3, 5000, 0, 1}) {
    const Buffer x = Network::rows(count), y(f32, {2, count});
    ASSERT_EQ(run(lend(x), lend(y)), ok) << message.data();
    EXPECT_EQ(values_of(y), Network::expected(x));
  }
}

TEST_F(Exported, RunsOnTheHostsPoolAndFromManyThreads) {
  const Network net;
  load(net.schedule(), {net.x, net.w, net.b}, net.parameters);
  std::atomic<int> loops = 0;
  const auto thread_each = [](const ThreadPool* self, int64_t count, ThreadPool::Task task, void* closure) {
    ++*static_cast<std::atomic<int>*>(self->context);
    std::vector<std::jthread> threads;
    for (int32_t i = 0; i < count; ++i) threads.emplace_back(task, closure, i, i + 1, i);
  };
  const ThreadPool hosts{thread_each, &loops, 2};
  ASSERT_EQ(bind(), ok) << message.data();
  std::vector<std::jthread> callers;
  for (int count = 1000; count < 1008; ++count) {
    const Buffer x = Network::rows(count), y(f32, {2, count});
    callers.emplace_back([&, x, y, in = lend(x), out = lend(y)] {
      for (int i = 0; i < 10; ++i) {
        EXPECT_EQ(call("k_run", kernel, in, out, &hosts, static_cast<char*>(nullptr)), ok);
        EXPECT_EQ(values_of(y), Network::expected(x));
      }
    });
  }
  callers.clear();
  EXPECT_EQ(loops, 80);
}

TEST_F(Exported, RefusesArgumentsThatDoNotFit) {
  const Network net;
  load(net.schedule(), {net.x, net.w, net.b});
  DLTensor *x = lend(Network::rows(3)), *y = lend(Buffer(f32, {2, 3}));
  const auto refused = [&](int status, std::string_view text) { return failed(status, bad_argument, {text}); };
  EXPECT_TRUE(refused(bind(lend(Buffer(f32, {3})), lend(net.parameters[1])),
                      "parameter 'w' must have the shape [2], but its axis 0 has 3 elements, not 2"));
  EXPECT_TRUE(refused(run(x, y), "call k_bind first"));
  ASSERT_EQ(bind(lend(net.parameters[0]), lend(net.parameters[1])), ok);

  const auto changed = [&](const std::function<void(DLTensor&)>& change) {
    DLTensor copy = *x;
    change(copy);
    return run(&copy, y);
  };
  std::array<int64_t, 2> negative = {-3, 2}, huge = {int64_t{1} << 62, 2};
  EXPECT_TRUE(refused(run(x, static_cast<DLTensor*>(nullptr)), "output 'y' is a null pointer"));
  EXPECT_TRUE(refused(run(lend(Buffer(i64, {3, 2})), y), "must be float32, but has DLPack's type code 0 with 64 bits"));
  EXPECT_TRUE(refused(run(lend(Buffer(f32, {6})), y), "input 'x' must have the shape [n, 2], but has 1 axes"));
  EXPECT_TRUE(refused(run(x, lend(Buffer(f32, {2, 4}))), "[2, n], but its axis 1 has 4 elements, not 3"));
  EXPECT_TRUE(refused(changed([](DLTensor& t) { t.device.device_type = kDLCUDA; }), "is on device type 2"));
  EXPECT_TRUE(refused(changed([](DLTensor& t) { t.shape = nullptr; }), "null pointer for its shape"));
  EXPECT_TRUE(refused(changed([](DLTensor& t) { t.data = nullptr; }), "null pointer for its data"));
  EXPECT_TRUE(refused(changed([](DLTensor& t) { t.byte_offset = 2; }), "not aligned to the 4 bytes"));
  EXPECT_TRUE(refused(changed([&](DLTensor& t) { t.shape = negative.data(); }), "negative extent -3"));
  EXPECT_TRUE(refused(changed([&](DLTensor& t) { t.shape = huge.data(); }), "more elements than the limit"));
  EXPECT_TRUE(
      refused(changed([&](DLTensor& t) { t.strides = huge.data(); }), "axis 0 of input 'x' reaches past the limit"));
  EXPECT_TRUE(refused(changed([&](DLTensor& t) { t.data = y->data; }), "output 'y' overlaps input 'x'"));
  EXPECT_EQ(changed([](DLTensor& t) { t.strides = nullptr; }), ok);
  EXPECT_EQ(call("k_run", kernel, y, y, pool, static_cast<char*>(nullptr)), bad_argument);
  const ThreadPool empty;
  pool = &empty;
  EXPECT_TRUE(refused(run(x, y), "a thread pool needs a parallel_for function"));
}

TEST_F(Exported, ReportsAReadOutOfRangeAndKeepsNamesAsText) {
  const Tensor table = parameter("100%s%n", f32, {size_var("rows")}), ids = placeholder("ids", i32, {2});
  const Tensor y = compute("y", {2}, [&](Expr i) { return table(ids(i)); });
  load(Schedule({y}), {table, ids});
  EXPECT_TRUE(failed(bind(lend(Buffer(f64, {3}))), bad_argument, {"parameter '100%s%n' must be float32"}));
  ASSERT_EQ(bind(lend(Buffer::of(f32, {3}, {5, 6, 7}))), ok);
  const Buffer result(f32, {2});
  EXPECT_TRUE(failed(run(lend(Buffer::of(i32, {2}, {0, 31})), lend(result)), out_of_range, {"100%s%n", " 31"}));
  ASSERT_EQ(run(lend(Buffer::of(i32, {2}, {2, 0})), lend(result)), ok);
  EXPECT_EQ(values_of(result), (Values{7, 5}));
}

TEST_F(Exported, RefusesASizePastItsBound) {
  const Tensor x = placeholder("x", f32, {size_var("n", {.least = 2, .most = 3})});
  const Tensor w = parameter("w", f32, {size_var("taps", {.most = 2})});
  const Axis k = reduce_axis("k", w.shape()[0]);
  load(auto_schedule({compute("y", x.shape(), [&](Expr i) { return x(i) + sum(w(k), {k}); })}), {x, w});
  EXPECT_TRUE(contains(read_file(folder / "k.h"), {"float32[n], 2 <= n <= 3", "float32[taps], taps <= 2"}));
  EXPECT_TRUE(failed(bind(lend(Buffer(f32, {3}))), bad_argument, {"parameter 'w' has 3", "'taps' is at most 2"}));
  ASSERT_EQ(bind(lend(Buffer::of(f32, {2}, {1, 2}))), ok);
  const Buffer four(f32, {4}), three(f32, {3});
  EXPECT_TRUE(failed(run(lend(Buffer(f32, {4})), lend(four)), bad_argument, {"input 'x' has 4", "'n' is from 2 to 3"}));
  EXPECT_TRUE(failed(run(lend(Buffer(f32, {1})), lend(Buffer(f32, {1}))), bad_argument, {"'n' is from 2 to 3"}));
  EXPECT_EQ(values_of(four), Values(4, 0));
  ASSERT_EQ(run(lend(Buffer(f32, {3})), lend(three)), ok);
  EXPECT_EQ(values_of(three), Values(3, 3));
}

TEST_F(Exported, RefusesSizesThatNoStageCouldHave) {
  const Expr n = size_var("n");
  const Tensor x = placeholder("x", f64, {n});
  const Tensor cube = compute("cube", {n - 2, n, n}, [&](Expr i, Expr j, Expr k) { return x(i) + x(j) + x(k); });
  const Axis i = reduce_axis("i", n - 2), j = reduce_axis("j", n), k = reduce_axis("k", n);
  load(Schedule({compute("y", {}, [&] { return sum(cube(i, j, k), {i, j, k}); })}), {x});
  ASSERT_EQ(bind(), ok);
  const Buffer y(f64, {});
  EXPECT_TRUE(failed(run(lend(Buffer(f64, {1})), lend(y)), bad_argument, {"'cube' would have the negative extent -1"}));
  EXPECT_TRUE(failed(run(lend(Buffer(f64, {50000})), lend(y)), bad_argument, {"'cube' would have more elements"}));
  EXPECT_TRUE(failed(run(lend(Buffer(f64, {40000})), lend(y)), out_of_memory, {"out of memory: cannot allocate"}));
  ASSERT_EQ(run(lend(Buffer::of(f64, {3}, {1, 1, 1})), lend(y)), ok);
  EXPECT_EQ(y.get(0), 27);
}

TEST_F(Exported, TakesAnyStrides) {
  const Tensor x = placeholder("x", f32, {2, size_var("n"), 20}), w = parameter("w", f32, {3, 20});
  const Tensor bytes = placeholder("bytes", u8, x.shape());
  const Axis r = reduce_axis("r", 3);
  const Tensor y = compute("y", x.shape(), [&](Expr b, Expr i, Expr j) {
    return sum(x(b, i, min(j + r, 19)) * (2 * w(r, j)), {r}) + cast(f32, bytes(b, i, j));
  });
  load(auto_schedule({y}), {x, bytes, w});
  const Buffer weights = guarded_view(small_integers(w, 1), {-1, 4}, Side::end);
  ASSERT_EQ(bind(lend(weights)), ok) << message.data();
  const Buffer data = Buffer::of(f32, {2, 5, 20}, values_of(random_buffer(i8, {2, 5, 20}, 2)));
  const std::vector<std::vector<int64_t>> distinct = {
      data.strides(), strides_by_pages(data, 1), strides_by_pages(data, 2), {-200, 23, 1}, {1, 2, 10}, {300, -60, -3}};
  std::vector<std::vector<int64_t>> any = distinct;
  any.insert(any.end(), {{0, 0, 1}, {20, 1, 0}});
  for (const auto& of_inputs : any) {
    for (const auto& of_output : distinct) {
      const Buffer in = guarded_view(data, of_inputs, Side::end);
      const Buffer narrow = guarded_view(random_buffer(u8, data.shape(), 3), of_inputs, Side::start);
      const Buffer out = guarded_view(poisoned(f32, data.shape()), of_output, Side::end);
      ASSERT_EQ(run(lend(in), lend(narrow), lend(out)), ok) << message.data();
      EXPECT_EQ(values_of(out), values_of(interpret({y}, {x, bytes, w}, {in, narrow, weights})[0]));
      EXPECT_TRUE(gaps_intact(out));
    }
  }
}

TEST_F(Exported, UsesRowsWithAPitchWhereTheyLie) {
  // A copy of this input would take 64 TiB.
  constexpr int64_t rows = int64_t{1} << 40;
  const Tensor x = placeholder("x", f32, {rows, 16});
  load(auto_schedule({compute("y", {2, 16}, [&](Expr i, Expr j) { return x(i * (rows - 1), j) + 1; })}), {x});
  ASSERT_EQ(bind(), ok);
  const Buffer row = Buffer::of(f32, {16}, Values(16, 4)), y(f32, {2, 16});
  ASSERT_EQ(run(lend(Buffer::view(row.data(), f32, {rows, 16}, {0, 1})), lend(y)), ok) << message.data();
  EXPECT_EQ(values_of(y), Values(32, 5));
}

TEST_F(Exported, FindsTheRowsOfAFusedLoop) {
  const Tensor x = placeholder("x", i32, {3, size_var("n")});
  const Tensor y = compute("y", x.shape(), [&](Expr i, Expr j) { return 3 * x(i, j); });
  Schedule schedule({y});
  const auto [i, j] = schedule[y].axes<2>();
  schedule[y].vectorize(schedule[y].split(schedule[y].fuse(i, j), 8)[1]);
  load(schedule, {x});
  ASSERT_EQ(bind(), ok);
  for (const int64_t width : {1, 3, 8, 11, 29}) {
    const Buffer data = random_buffer(i32, {3, width}, width);
    const Buffer both = guarded_view(data, strides_by_pages(data, 1), Side::end);
    ASSERT_EQ(run(lend(both), lend(both)), ok) << message.data();
    EXPECT_EQ(values_of(both), values_of(interpret({y}, {x}, {data})[0]));
    EXPECT_TRUE(gaps_intact(both));
  }
}

TEST_F(Exported, RunsScattersAndScans) {
  const Tensor ids = placeholder("ids", i32, {size_var("n")});
  const Axis k = reduce_axis("k", ids.shape()[0]);
  const Tensor counts = scatter("counts", {3}, {ids(k)}, sum(1, {k}));
  const Tensor ends =
      scan("ends", i64, {3}, 0, [&](const Tensor& own, Expr i) { return select(i > 0, own(i - 1), 0) + counts(i); });
  load(auto_schedule({ends}), {ids});
  ASSERT_EQ(bind(), ok);
  const Buffer result(i64, {3});
  ASSERT_EQ(run(lend(Buffer::of(i32, {4}, {2, 0, 2, 2})), lend(result)), ok) << message.data();
  EXPECT_EQ(values_of(result), (Values{1, 1, 4}));
  EXPECT_TRUE(failed(run(lend(Buffer::of(i32, {1}, {3})), lend(result)), out_of_range,
                     {"'counts' scatters out of range", "is 3"}));
}

TEST_F(Exported, SharesMemoryOnlyWhereThatIsSafe) {
  const Tensor a = placeholder("a", i32, {2, 2}), b = placeholder("b", i32, {2, 2}), c = placeholder("c", i32, {2, 2});
  const Tensor early = compute("early", {2, 2}, [&](Expr i, Expr j) { return c(j, i); });
  load(Schedule({compute("y", {2, 2}, [&](Expr i, Expr j) { return a(i, j) + b(j, i) + early(i, j); })}), {a, b, c});
  ASSERT_EQ(bind(), ok);
  const Buffer zeros(i32, {2, 2}), both = Buffer::of(i32, {2, 2}, {1, 2, 3, 4});
  ASSERT_EQ(run(lend(both), lend(zeros), lend(both), lend(both)), ok) << message.data();
  EXPECT_EQ(values_of(both), (Values{2, 5, 5, 8}));
  EXPECT_TRUE(failed(run(lend(zeros), lend(both), lend(zeros), lend(both)), bad_argument,
                     {"output 'y' overlaps input 'b'", "cannot update it in place"}));

  const Buffer cache = Buffer::of(i32, {2, 4}, {1, 2, 0, 0, 3, 4, 0, 0});
  const auto part = [&](int column, std::vector<int64_t> strides) {
    return lend(Buffer::view(cache.as<int32_t>().data() + column, i32, {2, 2}, std::move(strides)));
  };
  ASSERT_EQ(run(lend(zeros), part(0, {4, 1}), lend(zeros), part(2, {4, 1})), ok) << message.data();
  EXPECT_EQ(values_of(cache), (Values{1, 2, 1, 3, 3, 4, 2, 4}));
  EXPECT_TRUE(failed(run(part(0, {4, 1}), lend(zeros), lend(zeros), part(1, {4, 1})), bad_argument,
                     {"output 'y' overlaps input 'a'", "nor a separate slice"}));
  for (const int64_t stride : {0, 1, -1}) {
    EXPECT_TRUE(failed(run(lend(zeros), lend(zeros), lend(zeros), part(2, {stride, 1})), bad_argument,
                       {"output 'y' may repeat elements"}));
  }
}

}  // namespace
}  // namespace weft::testing
