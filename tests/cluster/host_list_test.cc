#include "jobs/nodes/host_list.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

namespace uctrace::jobs {
namespace {

using testing::HasSubstr;

std::string Text(const Result<std::vector<Host>>& hosts) {
  if (!hosts) return "error: " + hosts.error().message;
  std::string text;
  for (const Host& host : *hosts) text += (text.empty() ? "" : " ") + host.Text();
  return text;
}

TEST(HostList, IsReadAsPeopleWriteIt) {
  for (const auto& [list, hosts] : std::map<std::string, std::string>{
           {"gpu[008-010,200],login1", "gpu008 gpu009 gpu010 gpu200 login1"},
           {"n[9-10]", "n9 n10"},
           {"r[1-2]n[1, 3].ib", "r1n1.ib r1n3.ib r2n1.ib r2n3.ib"},
           {" b, a\nb,", "b a"},
           {"n[1-2]:7000,m:[1-2]", "n1:7000 n2:7000 m:1 m:2"},
           {"10.0.0.[1-2]", "10.0.0.1 10.0.0.2"},
           {"::1,[fd00::2]:7000,[fe80::1%ib0]", "[::1] [fd00::2]:7000 [fe80::1%ib0]"}}) {
    EXPECT_EQ(Text(ParseHostList(list)), hosts);
  }
}

TEST(HostList, NamesWhatIsWrong) {
  for (const auto& [list, why] :
       std::map<std::string, std::string>{{" , ", "names no host"},
                                          {"gpu[1-3", "bracket without its partner"},
                                          {"gpu]1[", "bracket without its partner"},
                                          {"gpu[]", "empty"},
                                          {"gpu[3-1]", "'3-1' runs backwards"},
                                          {"gpu[a-c]", "'a-c' is not a number"},
                                          {"gpu[1-99999999999999999999]", "is not a number"},
                                          {"gpu[0-4000000000]", "more than 65536 hosts"},
                                          {"a[1-999]b[1-999]", "more than 65536 hosts"},
                                          {"gpu:0", "port from 1 to 65535"},
                                          {"[::1]7000", "port from 1 to 65535"},
                                          {"gpu1;gpu2", "is not a host's name"},
                                          {"gpu001,002", "'002' is not a host's name"},
                                          {"unix:/run/socket", "port from 1 to 65535"}}) {
    EXPECT_THAT(Text(ParseHostList(list)), testing::AllOf(HasSubstr("error: "), HasSubstr(why)));
  }
}

TEST(HostFile, IsReadInTheFormsOfLaunchersAndSchedulers) {
  for (const char* file :
       {"# mine\na slots=4 max_slots=8\n\n  b\tslots = 2 # slow\n", "\357\273\277a\r\nb", "a\rb\r",
        "a:4 ifhn=a-ib\nb:128\n", "a\na\nb\nb\n", "me@a\nb\n", "a 4 b 4\n",
        "a 4 all.q@a UNDEFINED\nb 4 all.q@b 0,1\n", "rank 0=a slot=0\nrank 1=b slot=1:0,1\n"}) {
    EXPECT_EQ(Text(ParseHostFile(file, "f")), "a b") << file;
  }
  EXPECT_EQ(Text(ParseHostFile("n[1-2]:7000\n", "f")), "n1:7000 n2:7000");
  EXPECT_THAT(Text(ParseHostFile("a\r\n\r\nb/c\r\n", "f")), HasSubstr("error: f:3: 'b/c'"));
  EXPECT_EQ(Text(ParseHostFile("# none\n", "f")), "error: f names no host");
}

TEST(HostList, FoldsIntoWhatReadsTheSame) {
  EXPECT_EQ(FoldHosts(*ParseHostList("login,gpu100,gpu099,gpu200,n10,n9,::1")),
            "[::1],gpu[099-100,200],login,n[9-10]");
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::set<Host> hosts;
    for (int i = 0; i < 30; ++i) {
      const std::string zeros(random() % 2, '0');
      hosts.insert({"n" + zeros + std::to_string(random() % 14) + (random() % 4 ? "" : ".ib"),
                    static_cast<uint16_t>(random() % 8 ? 0 : 7000)});
    }
    const std::string folded = FoldHosts({hosts.begin(), hosts.end()});
    const Result<std::vector<Host>> read = ParseHostList(folded);
    ASSERT_TRUE(read && std::set(read->begin(), read->end()) == hosts) << folded;
  }
}

}  // namespace
}  // namespace uctrace::jobs
