#pragma once

#include <weft/compiler/image.h>
#include <weft/schedules/schedule.h>

#include <functional>
#include <mutex>
#include <optional>

namespace weft {

/// The schedule and the program that an image was compiled from. Only views, updates in place and `verify` need them,
/// so each is made again when it is first asked for. Many threads may use it at once.
class Origin {
 public:
  /// The image must outlive it.
  Origin(const Image& image, std::function<Schedule()> make_schedule)
      : image_(&image), make_schedule_(std::move(make_schedule)) {}

  const Schedule& schedule() const;

  /// With the slots and the calls of the image, but with no memory plan, and its functions without their bodies.
  const Program& program() const;

 private:
  const Image* image_;
  mutable std::mutex mutex_;
  mutable std::function<Schedule()> make_schedule_;
  mutable std::optional<Schedule> schedule_;
  mutable std::optional<Program> program_;
};

}  // namespace weft
