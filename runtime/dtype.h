#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace weft {

/// An element type. A `boolean` is stored as one byte; any value but 0 reads as true.
enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };
using enum DType;

constexpr bool is_float(DType type) { return type >= f16; }
constexpr bool is_signed_integer(DType type) { return type >= i8 && type <= i64; }
constexpr bool is_unsigned_integer(DType type) { return type >= u8 && type <= u64; }
constexpr bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned_integer(type); }

constexpr int byte_size(DType type) {
  if (type == i64 || type == u64 || type == f64) return 8;
  if (type == i32 || type == u32 || type == f32) return 4;
  return type == boolean || type == i8 || type == u8 ? 1 : 2;
}

/// NumPy's name: "bool", "int8", "uint64", "float16", "bfloat16", ...
std::string_view name_of(DType type);

/// The inverse of `name_of`. An unknown name is an error that lists the known ones.
DType parse_dtype(std::string_view name);

/// The element type that holds the C++ arithmetic type `T`.
template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr DType dtype_of() {
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
}

}  // namespace weft
