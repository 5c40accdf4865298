#include <weft/tuner/channel.h>

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace weft {

Channel::~Channel() { close(descriptor_); }

void Channel::set_deadline(double seconds) {
  deadline_ = Clock::now() + std::chrono::microseconds(static_cast<int64_t>(std::min(seconds, 1e6) * 1e6));
}

size_t Channel::settle(ptrdiff_t result, int event) const {
  if (result > 0) return result;
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) throw ChannelClosed("the other process has ended");
  int milliseconds = -1;
  if (deadline_) {
    milliseconds = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now()).count());
    if (milliseconds <= 0) throw DeadlinePassed("the other process did not answer in time");
  }
  pollfd request{.fd = descriptor_, .events = static_cast<int16_t>(event), .revents = 0};
  poll(&request, 1, milliseconds);
  return 0;
}

void Channel::send_bytes(const void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const char* rest = static_cast<const char*>(data) + done;
    done += settle(::send(descriptor_, rest, bytes - done, MSG_DONTWAIT | MSG_NOSIGNAL), POLLOUT);
  }
}

void Channel::receive_bytes(void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    done += settle(recv(descriptor_, static_cast<char*>(data) + done, bytes - done, MSG_DONTWAIT), POLLIN);
  }
}

}  // namespace weft
