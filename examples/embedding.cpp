// An embedding lookup. One kernel serves any number of tokens, and checks their ids when it runs.

#include <weft/weft.h>

#include <iostream>

int main() {
  using namespace weft;

  Expr tokens = size_var("tokens");
  Tensor table = placeholder("table", f32, {1000, 72});
  Tensor ids = placeholder("ids", i32, {tokens});
  Tensor rows = compute("rows", {tokens, 72}, [&](Expr i, Expr j) { return table(ids(i), j); });

  Schedule schedule({rows});
  schedule[rows].vectorize(schedule[rows].split(schedule[rows].axes()[1], 16)[1]);
  Kernel kernel = compile(schedule, {table, ids});

  Buffer values = random_buffer(table, 1);
  for (const Buffer& sentence : {Buffer::of(i32, {2}, {999, 0}), Buffer::of(i32, {5}, {3, 14, 15, 926, 3})}) {
    Verdict verdict = verify(kernel, {values, sentence});
    std::cout << verdict;
    if (!verdict.ok) return 1;
  }
  try {
    kernel.run({values, Buffer::of(i32, {1}, {1000})});
  } catch (const CallError& error) {
    std::cout << error.what() << '\n';
    return 0;
  }
  return 1;
}
