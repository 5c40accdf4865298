#pragma once

#include <weft/runtime/error.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace weft {

/// The other end has closed.
class ChannelClosed : public Error {
 public:
  using Error::Error;
};

class DeadlinePassed : public Error {
 public:
  using Error::Error;
};

/// One end of a socket between two processes that run the same library, so values travel as their bytes.
class Channel {
 public:
  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Whatever is sent or received from now on must be done within `seconds`.
  void set_deadline(double seconds);

  void send_bytes(const void* data, size_t bytes);
  void receive_bytes(void* data, size_t bytes);

  template <class T>
    requires std::is_trivially_copyable_v<T>
  void send(const T& value) {
    send_bytes(&value, sizeof value);
  }

  template <class T>
    requires std::is_trivially_copyable_v<T>
  T receive() {
    T value{};
    receive_bytes(&value, sizeof value);
    return value;
  }

  /// A string, or a vector of plain values.
  template <class List>
  void send_list(const List& list) {
    send(list.size());
    send_bytes(list.data(), list.size() * sizeof(typename List::value_type));
  }

  template <class List>
  List receive_list() {
    List list(receive<size_t>(), typename List::value_type());
    receive_bytes(list.data(), list.size() * sizeof(typename List::value_type));
    return list;
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Looks at the result of a transfer, waits if it would have blocked, and returns the bytes moved.
  size_t settle(ptrdiff_t result, int event) const;

  int descriptor_;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace weft
