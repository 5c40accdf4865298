// The tuner's worker process. It loads the very library that started it, so the two can't differ in version, and the
// library can depend on this program instead of the other way round.

#include <dlfcn.h>
#include <stdio.h>

int main(int count, char** words) {
  if (count != 2) {
    fputs("weft starts this program to measure schedules. Use `weft tune`.\n", stderr);
    return 2;
  }
  void* library = dlopen(words[1], RTLD_LAZY | RTLD_GLOBAL);
  int (*serve)(void) = library == NULL ? NULL : (int (*)(void))dlsym(library, "weft_serve_tuner");
  if (serve != NULL) return serve();
  fprintf(stderr, "weft's worker: %s\n", dlerror());
  return 1;
}
