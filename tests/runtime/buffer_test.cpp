#include <weft/runtime/buffer.h>
#include <weft/runtime/dlpack.h>
#include <weft/runtime/dlpack_types.h>
#include <weft/runtime/memory.h>
#include <weft/runtime/rounding.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <sstream>

#include "support/errors.h"

namespace weft {
namespace {

using testing::fails_with;
using Numbers = std::vector<int64_t>;

constexpr double infinity = std::numeric_limits<double>::infinity();

std::vector<double> values_of(const Buffer& buffer) {
  std::vector<double> values;
  for (int64_t i = 0; i < buffer.size(); ++i) values.push_back(buffer.get(i));
  return values;
}

std::string printed(const Buffer& buffer) { return (std::ostringstream() << buffer).str(); }

TEST(DType, HasNumPyNames) {
  EXPECT_EQ(name_of(boolean), "bool");
  EXPECT_EQ(name_of(u16), "uint16");
  EXPECT_EQ(parse_dtype("bfloat16"), bf16);
  EXPECT_EQ(parse_dtype("float64"), f64);
  EXPECT_TRUE(fails_with([] { parse_dtype("float"); }, {"'float'", "float32"}));
}

TEST(Rounding, GivesKnownHalves) {
  EXPECT_EQ(float_bits(f16, 1), 0x3c00);
  EXPECT_EQ(float_bits(f16, -0.0), 0x8000);
  EXPECT_EQ(float_bits(f16, 0x1p-24), 1);
  EXPECT_EQ(float_bits(bf16, -2), 0xc000);
  EXPECT_EQ(round_to(f16, 0.1), 0.0999755859375);
  EXPECT_EQ(round_to(f16, 65519.999), 65504);
  EXPECT_EQ(round_to(f16, 65520), infinity);
  EXPECT_EQ(round_to(bf16, -1e300), -infinity);
  EXPECT_EQ(round_to(bf16, infinity), infinity);
  EXPECT_EQ(round_to(bf16, 5e-324), 0);
  EXPECT_EQ(round_to(bf16, 0x1p-133), 0x1p-133);
  EXPECT_TRUE(std::isnan(round_to(f16, std::nan(""))));
  EXPECT_TRUE(std::isnan(round_to(bf16, std::nan(""))));
}

// A step of one double either side of a tie is lost by any route through float32.
TEST(Rounding, RoundsEveryHalfToNearestEvenInOneStep) {
  for (const auto& [type, infinity_bits] : {std::pair{f16, 0x7c00U}, {bf16, 0x7f80U}}) {
    for (uint64_t bits = 0; bits + 1 < infinity_bits; ++bits) {
      const double low = float_from_bits(type, bits), tie = (low + float_from_bits(type, bits + 1)) / 2;
      ASSERT_EQ(float_bits(type, -low), bits | 0x8000);
      ASSERT_EQ(float_bits(type, tie), bits + bits % 2);
      ASSERT_EQ(float_bits(type, std::nextafter(tie, 0)), bits);
      ASSERT_EQ(float_bits(type, std::nextafter(tie, infinity)), bits + 1);
    }
  }
}

TEST(Rounding, WrapsIntegers) {
  EXPECT_EQ(wrap_to(i8, 128), -128);
  EXPECT_EQ(wrap_to(u8, -1), 255);
  EXPECT_EQ(wrap_to(i32, 0x1ffffffff), -1);
  EXPECT_EQ(wrap_to(u64, -5), -5);
  EXPECT_EQ(wrap_to(boolean, 256), 1);
}

TEST(Buffer, IsZeroedAlignedAndRowMajor) {
  for (const int64_t rows : {2, 100'000}) {
    const Buffer buffer(f32, {rows, 3, 5});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0);
    EXPECT_EQ(buffer.strides(), (Numbers{15, 5, 1}));
    EXPECT_EQ(buffer.bytes(), rows * 60);
    EXPECT_EQ(buffer.as<float>().back(), 0);
  }
}

TEST(Buffer, HasRankZeroAndSizeZero) {
  EXPECT_EQ(values_of(Buffer::scalar<int16_t>(-7).copy()), std::vector{-7.0});
  EXPECT_TRUE(Buffer(f32, {4, 0}).copy().as<float>().empty());
  EXPECT_EQ(Buffer::view(nullptr, f32, {0}).size(), 0);
}

TEST(Buffer, AddressesPast32Bits) {
  const Buffer buffer(u8, {65537, 65536});
  buffer.set(int64_t{1} << 32, 9);
  EXPECT_EQ(buffer.as<uint8_t>()[size_t{1} << 32], 9);
  EXPECT_EQ(buffer.get(0), 0);
}

TEST(Buffer, ConvertsAsCastsDo) {
  const std::vector<double> values = {-1e30, -1.9, 2.9, 1e30, std::nan("")};
  EXPECT_EQ(values_of(Buffer::of(i8, {5}, values)), (std::vector<double>{-128, -1, 2, 127, 0}));
  EXPECT_EQ(values_of(Buffer::of(u32, {5}, values)), (std::vector<double>{0, 0, 2, 4294967295, 0}));
  EXPECT_EQ(printed(Buffer::of(i64, {5}, values)), "int64[5]\n[-9223372036854775808, -1, 2, 9223372036854775807, 0]\n");
  EXPECT_EQ(printed(Buffer::of(u64, {5}, values)), "uint64[5]\n[0, 0, 2, 18446744073709551615, 0]\n");
  EXPECT_EQ(printed(Buffer::of(boolean, {2}, {0, 0.5})), "bool[2]\n[false, true]\n");
}

TEST(Buffer, ViewsFollowTheirStrides) {
  std::array<int32_t, 6> data = {0, 1, 2, 3, 4, 5};
  const Buffer turned = Buffer::view(&data[2], i32, {3, 2}, {-1, 3});
  EXPECT_FALSE(turned.is_dense());
  EXPECT_EQ(values_of(turned), (std::vector<double>{2, 5, 1, 4, 0, 3}));
  EXPECT_EQ(values_of(turned.copy()), values_of(turned));
  turned.set(3, 40);
  EXPECT_EQ(data[4], 40);
  EXPECT_TRUE(Buffer::view(data.data(), i32, {1, 6}, {99, 1}).is_dense());
  EXPECT_TRUE(fails_with([&] { turned.as<int32_t>(); }, {"strides [-1, 3]", "not dense"}));
}

TEST(Buffer, RefusesWithTheCause) {
  float one = 0;
  EXPECT_TRUE(fails_with([] { Buffer(f32, {2, -1}).size(); }, {"[2, -1]", "negative"}));
  EXPECT_TRUE(fails_with([] { Buffer(f32, {int64_t{1} << 32, int64_t{1} << 32}).size(); }, {"limit", "elements"}));
  EXPECT_TRUE(fails_with([] { Buffer(f32, Numbers(33, 1)).size(); }, {"33 axes", "32"}));
  EXPECT_TRUE(fails_with([] { allocate(int64_t{1} << 60); }, {"out of memory", "1152921504606846976 bytes"}));
  EXPECT_TRUE(fails_with([] { Buffer::of(f32, {3}, {1, 2}); }, {"3 values", "2 were given"}));
  EXPECT_TRUE(fails_with([] { Buffer(f32, {3}).as<double>(); }, {"float32", "float64"}));
  EXPECT_TRUE(fails_with([] { Buffer(f32, {3}).get(3); }, {"position 3", "3 elements"}));
  EXPECT_TRUE(fails_with([] { Buffer::view(nullptr, f32, {1}); }, {"null pointer"}));
  EXPECT_TRUE(fails_with([&] { Buffer::view(&one, f32, {1}, {1, 1}); }, {"1 strides", "has 2"}));
  EXPECT_TRUE(fails_with([&] { Buffer::view(&one, f32, {3}, {int64_t{1} << 62}); }, {"strides", "limit"}));
}

TEST(Buffer, PrintsTheEdgesOfLongAxes) {
  EXPECT_EQ(printed(Buffer::of(f32, {2, 2}, {1, 0.5, -3, 0.1})), "float32[2, 2]\n[[1, 0.5],\n [-3, 0.1]]\n");
  const Buffer counting(i32, {1000});
  for (int i = 0; i < 1000; ++i) counting.set(i, i);
  EXPECT_EQ(printed(counting), "int32[1000]\n[0, 1, 2, ..., 997, 998, 999]\n");
}

TEST(RandomBuffer, IsSeededAndFillsItsRange) {
  // SplitMix64 from 0 starts with 0xe220a8397b1dcdaf, whose top 25 bits are -3915440 as a signed number.
  EXPECT_EQ(random_buffer(f32, {}, 0).get(0), -3915440 * 0x1p-24);
  EXPECT_NE(values_of(random_buffer(f32, {4}, 1)), values_of(random_buffer(f32, {4}, 2)));
  const auto range = [](DType type) {
    const auto [least, greatest] = std::ranges::minmax(values_of(random_buffer(type, {20'000}, 3)));
    return std::pair(least, greatest);
  };
  EXPECT_EQ(range(bf16), std::pair(-1.0, 1 - 0x1p-8));
  EXPECT_EQ(range(i16), std::pair(-4.0, 4.0));
  EXPECT_EQ(range(u8), std::pair(0.0, 4.0));
  EXPECT_EQ(range(boolean), std::pair(0.0, 1.0));
}

TEST(Rounding, ToFloat32IsTheProcessors) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 200'000; ++i) {
    // Few digits, so that there are ties; exponents past both ends of the type.
    const double value = std::ldexp(static_cast<int32_t>(random()) >> (i % 8), static_cast<int>(random() % 330) - 200);
    const auto narrow = static_cast<float>(value);
    ASSERT_EQ(float_bits(f32, value), std::bit_cast<uint32_t>(narrow)) << value;
    ASSERT_EQ(std::bit_cast<uint64_t>(round_to(f32, value)), std::bit_cast<uint64_t>(double{narrow})) << value;
  }
}

class DLPack : public ::testing::Test {
 protected:
  std::array<int16_t, 7> data = {9, 0, 1, 2, 3, 4, 5};
  Numbers shape = {3, 2}, strides = {1, 3};
  int deletions = 0;
  DLManagedTensor tensor = {{data.data(), {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape.data(), strides.data(), 2},
                            &deletions,
                            [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST_F(DLPack, ComesInWithoutACopyAndIsDeletedOnce) {
  {
    const Buffer view = from_dlpack(&tensor);
    EXPECT_EQ(view.data(), &data[1]);
    EXPECT_EQ(values_of(view), (std::vector<double>{0, 3, 1, 4, 2, 5}));
    EXPECT_EQ(deletions, 0);
  }
  EXPECT_EQ(deletions, 1);
  tensor.dl_tensor.strides = nullptr;
  tensor.deleter = nullptr;
  EXPECT_TRUE(from_dlpack(&tensor).is_dense());
}

TEST_F(DLPack, RefusedTensorStaysWithItsOwner) {
  const auto import = [&] { from_dlpack(&tensor); };
  shape[0] = -3;
  EXPECT_TRUE(fails_with(import, {"negative"}));
  tensor.dl_tensor.dtype = {kDLComplex, 64, 1};
  EXPECT_TRUE(fails_with(import, {"code 5", "64 bits"}));
  tensor.dl_tensor.device.device_type = kDLVulkan;
  EXPECT_TRUE(fails_with(import, {"device type 7"}));
  EXPECT_EQ(deletions, 0);
}

TEST_F(DLPack, GoesOutWithoutACopyAndKeepsTheElementsAlive) {
  auto owner = std::make_shared<int>();
  DLManagedTensor* exported = to_dlpack(Buffer::view(data.data(), bf16, {2, 3}, {}, owner));
  const DLTensor& out = exported->dl_tensor;
  EXPECT_EQ(out.data, data.data());
  EXPECT_EQ(out.dtype.code, kDLBfloat);
  EXPECT_EQ(out.dtype.bits, 16);
  EXPECT_EQ(Numbers(out.shape, out.shape + out.ndim), (Numbers{2, 3}));
  EXPECT_EQ(Numbers(out.strides, out.strides + out.ndim), (Numbers{3, 1}));
  EXPECT_EQ(owner.use_count(), 2);
  exported->deleter(exported);
  EXPECT_EQ(owner.use_count(), 1);
  for (const DType type : {boolean, u8, i64, f16, f64})
    EXPECT_EQ(from_dlpack(to_dlpack(Buffer(type, {}))).type(), type);
}

class VersionedDLPack : public DLPack {
 protected:
  DLManagedTensorVersioned versioned = {
      .version = {1, 99},
      .manager_ctx = &deletions,
      .deleter = [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); },
      .flags = 2,  // a copy that the producer made
      .dl_tensor = tensor.dl_tensor};
};

TEST_F(VersionedDLPack, ComesInAtAnyMinorVersionAndNoOtherMajorOne) {
  from_dlpack(&versioned).set(1, 30);
  EXPECT_EQ(data[4], 30);
  EXPECT_EQ(deletions, 1);
  versioned.version = {2, 0};
  EXPECT_TRUE(fails_with([&] { from_dlpack(&versioned); }, {"version 2.0", "1.x"}));
  EXPECT_EQ(deletions, 1);
  EXPECT_TRUE(fails_with([] { from_dlpack(static_cast<DLManagedTensorVersioned*>(nullptr)); }, {"null pointer"}));
  EXPECT_TRUE(fails_with([] { from_dlpack(nullptr); }, {"null pointer"}));
}

TEST_F(VersionedDLPack, StaysReadOnlyOnItsWayInAndOut) {
  versioned.flags = 1;
  const Buffer view = from_dlpack(&versioned);
  EXPECT_EQ(values_of(view), (std::vector<double>{0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(fails_with([&] { view.set(0, 1); }, {"read-only"}));
  EXPECT_TRUE(fails_with([&] { to_dlpack(view); }, {"read-only", "to_dlpack_versioned"}));
  for (const auto& [buffer, flags] : {std::pair(view, 1U), std::pair(view.copy(), 0U)}) {
    DLManagedTensorVersioned* exported = to_dlpack_versioned(buffer);
    EXPECT_EQ(exported->version.major, 1U);
    EXPECT_EQ(exported->flags, flags);
    EXPECT_EQ(exported->dl_tensor.data, buffer.data());
    exported->deleter(exported);
  }
}

}  // namespace
}  // namespace weft
