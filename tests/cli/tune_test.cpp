#include <weft/runtime/files.h>
#include <weft/tuner/log.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "cli/command.h"
#include "support/errors.h"

namespace weft::testing {
namespace {

class Tune : public Command {
 protected:
  static std::set<std::string> names_in(const std::string& path) {
    std::set<std::string> names;
    for (const Record& record : read_log(path, {})) names.insert(record.name);
    return names;
  }

  std::string log = folder / "log.jsonl";
  std::string source = folder.write("cases.jsonl", R"({"name": "a", "op": "MatMul", "inputs": [[48, 32], [32, 64]]}
{"name": "b", "op": "MatMul", "inputs": [[4, 8], [8, 8]]}
{"name": "c", "op": "MatMul", "inputs": [[5, 8], [8, 8]]})");
};

TEST_F(Tune, WritesALogThatTheOtherCommandsRead) {
  const Outcome tuned = weft({"tune", source, "--case", "a", "--trials", "3", "--log", log});
  ASSERT_EQ(tuned.status, 0) << tuned.err;
  EXPECT_TRUE(contains(tuned.out, {"a: trial 1: ", "3 trials in"}));
  EXPECT_EQ(tuned.out.find_first_of("\r\x1b"), std::string::npos);

  // Whichever schedule won, a later and greater win takes its place.
  Record record = read_log(log, {}).back();
  record.trial.schedule = R"({"format":"weft.schedule","version":1,"steps":[]})";
  record.trial.seconds /= 1000;
  record.winner = true;
  append_record(log, record);
  const Outcome shown = weft({"show", source, "--case", "a", "--stage", "schedule", "--log", log});
  EXPECT_EQ(shown.status, 0);
  EXPECT_EQ(shown.out + shown.err, "");
  EXPECT_NE(weft({"show", source, "--case", "a", "--stage", "schedule"}).out, "");

  const Outcome timed = weft({"bench", source, "--seconds", "0.001", "--log", log});
  EXPECT_EQ(timed.status, 0);
  EXPECT_TRUE(contains(timed.err, {"warning: b: ", "warning: c: ", "using the automatic schedule"}));

  ASSERT_EQ(weft({"report", log, "-o", folder / "page.html"}).status, 0);
  EXPECT_TRUE(contains(read_file(folder / "page.html"), {"Best so far", "Roofline", "as predicted"}));
}

TEST_F(Tune, ShardsTakeTheCasesInTurn) {
  EXPECT_EQ(weft({"tune", source, "--trials", "1", "--shard", "1/2", "--log", folder / "1"}).status, 0);
  EXPECT_EQ(weft({"tune", source, "--trials", "1", "--shard", "2/2", "--log", folder / "2"}).status, 0);
  EXPECT_EQ(names_in(folder / "1"), (std::set<std::string>{"a", "c"}));
  EXPECT_EQ(names_in(folder / "2"), std::set<std::string>{"b"});
  EXPECT_TRUE(contains(weft({"tune", source, "--shard", "4/4", "--log", log}).out, {"none of the 3 cases"}));
}

TEST_F(Tune, HoldsItsFinalWhenInterrupted) {
  const std::string script = "cd '" + folder.path().string() +
                             "'; '" WEFT_COMMAND
                             "' tune cases.jsonl --seconds 1000 --log log.jsonl >out 2>&1 & "
                             "until grep -qs '\"trial\"' log.jsonl || ! kill -0 $!; do sleep 0.02; done; "
                             "kill -INT $!; wait $!";
  EXPECT_EQ(WEXITSTATUS(std::system(script.c_str())), 1);
  EXPECT_TRUE(contains(read_file(folder / "out"), {"what was found is in log.jsonl", "before 2 of the 3 cases"}));
  EXPECT_EQ(std::ranges::count(read_log(log, {}), true, &Record::winner), 1);
}

TEST_F(Tune, NamesWhatIsWrong) {
  const auto says = [&](int status, const std::vector<std::string>& words, std::string_view part) {
    const Outcome outcome = weft(words);
    EXPECT_EQ(outcome.status, status) << part;
    EXPECT_TRUE(contains(outcome.err, {part}));
  };
  says(2, {"tune", source}, "--log is required");
  for (const char* shard : {"0/2", "3/2", "1", "1/", "1/2x", "-1/2"}) {
    says(2, {"tune", source, "--log", log, std::string("--shard=") + shard}, "is not K/N");
  }
  says(1, {"tune", source, "--log", source}, "is not a tuning log");
  says(1, {"bench", source, "--log", log}, "no such file");
  says(1, {"report", log, "-o", folder / "page.html"}, "cannot read");
  says(1, {"report", source, "-o", source}, "would overwrite");
}

}  // namespace
}  // namespace weft::testing
