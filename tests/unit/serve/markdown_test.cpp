#include "scheduler/markdown/markdown.h"

#include <fmt/format.h>

#include <random>

#include "scheduler/base/text.h"
#include "support/catch.h"
#include "support/text.h"

namespace prerenderd::test {
namespace {

const std::string kUrl = "https://s.example/docs/page?v=1";

// What follows the front matter, without the last line end.
std::string body_of(const std::string& html) {
  std::string text = to_markdown(html, kUrl);
  text.erase(0, text.find("\n---\n") + 5);
  return text.empty() ? text : text.substr(1, text.size() - 2);
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST_CASE("Markdown has front matter, the main content and the JSON-LD", "[markdown]") {
  CHECK(to_markdown(R"(<!DOCTYPE html><html><head><meta charset="iso-8859-1"><title>Café: "one"
      ---</title><meta name="Description" content="a &amp; b"><link rel="canonical" href="/p/1">
      <script type="application/ld+json"> {"name": "<b>```</b>"} </script><style>p {}</style></head>
      <body><header>Shop</header><p>Sale!</p><main><nav>Home</nav><h1>Kettle</h1><svg><title>icon</title></svg>
      <script>alert(1)</script></main><footer>Imprint</footer></body></html>)",
                    kUrl) == R"(---
title: "Café: \"one\" ---"
description: "a & b"
canonical: "https://s.example/p/1"
---

# Kettle

````json
{"name": "<b>```</b>"}
````
)");
}

TEST_CASE("the site's furniture is left out, and the content never", "[markdown]") {
  CHECK(body_of("<header>a</header><div class='x navbar'>b</div><div role=banner>c</div><aside>d</aside>"
                "<p hidden>e</p><p style='color:red; display: none'>f</p><dialog open>g</dialog>"
                "<template>h</template><p>text</p><div id=footer>i</div>") == "text");
  CHECK(body_of("<article><header>a</header><aside>b</aside><div class=footer>c</div></article>") ==
        "a\n\nb\n\nc");
  CHECK(body_of("<div aria-hidden=true class=sidebar><h1>a</h1><i aria-hidden=true>b</i></div>") == "# a");
  CHECK(body_of("<main hidden>a</main><div role=main>b</div>c") == "b");
  CHECK(body_of("<main></main><nav>a</nav>b") == "b");
  CHECK(body_of("<nav>only this</nav>") == "only this");
  CHECK(body_of("<div role=tabpanel hidden>a</div><x-y><template shadowrootmode=open>b</template></x-y>") ==
        "a\n\nb");
}

TEST_CASE("blocks become Markdown's", "[markdown]") {
  CHECK(body_of("<h2><a href='#a'>A<br>b</a></h2><h3></h3>c<br>d<br><br>e<hr>") ==
        "## A b\n\nc  \nd\n\ne\n\n***");
  CHECK(body_of("<ul><li><p>a</p></li><li></li><li>b<ol><li>c<li>d<p>e</ol></li><li>f</ul>g") ==
        "- a\n- b\n  1. c\n  2. d\n\n     e\n- f\n\ng");
  CHECK(body_of("<ol start=9><li>a<li><pre>b\n c</pre></ol>") == "9. a\n10. ```\n    b\n     c\n    ```");
  CHECK(body_of("a<blockquote><p>b</p><p>c</p></blockquote>d") == "a\n\n> b\n>\n> c\n\nd");
  CHECK(
      body_of(
          "<pre><code class='hljs language-c++'><span class=header>a</span> &lt; *b\n\n```\n</code></pre>") ==
      "````c++\na < *b\n\n```\n````");
  CHECK(body_of("<pre data-lang='a`b'><div>a</div><div>b</div></pre>") == "```\na\nb\n```");
}

TEST_CASE("tables keep their columns", "[markdown]") {
  CHECK(body_of("<table><caption>T</caption><thead><tr><th>a<th colspan=2>b</thead><tbody>"
                "<tr><td rowspan=2>c|d<td><p>e</p><p>f</p><td><code>|</code><tr><td><b>g</b></table>") ==
        "T\n\n| a | b | |\n| --- | --- | --- |\n| c\\|d | e f | `\\|` |\n| | **g** |");
  CHECK(body_of("<table><tr><th>Weight<td>2 kg</table>") == "| | |\n| --- | --- |\n| Weight | 2 kg |");
  CHECK(body_of("<table><tr><td><h1>a</h1><td>b</table>") == "# a\n\nb");
}

TEST_CASE("links and images are absolute, and styles hug their text", "[markdown]") {
  CHECK(body_of("<a href='../a (b)?c&amp;d'>x</a> <a href='#/y'>y</a> <a href='javascript:z()'>z</a><a "
                "href=/e></a>") ==
        "[x](https://s.example/a%20%28b%29?c&d) [y](https://s.example/docs/page?v=1#/y) z");
  CHECK(body_of("<base href='//cdn.example/i/'><img src=a.png alt='a]'><img src='data:,' data-src=b.png>") ==
        "![a\\]](https://cdn.example/i/a.png)![](https://cdn.example/i/b.png)");
  CHECK(body_of("a<a href=/p><h3>Pot</h3><p><b>9</b></p></a>b") ==
        "a\n\n[Pot **9**](https://s.example/p)\n\nb");
  CHECK(body_of("a<b> b</b><b>c <i>d </i></b>e<s>f</s><em></em> <code>`g`</code>") ==
        "a **bc *d*** e~~f~~ `` `g` ``");
}

TEST_CASE("words that only CSS sets apart get a space", "[markdown]") {
  CHECK(body_of("<span class=verb>get</span><span class=path>/p</span>") == "get /p");
  CHECK(body_of("<span class=a>$</span><span class=b>12</span><span class=c>.99</span>") == "$12.99");
  CHECK(body_of("<span>un</span><span>split</span>") == "unsplit");
  CHECK(body_of("<pre><span class=a>ab</span><span class=b>cd</span><button>Copy</button></pre>") ==
        "```\nabcd\n```");
}

TEST_CASE("the page's text stays text", "[markdown]") {
  const auto [html, markdown] = GENERATE(table<std::string, std::string>({
      {"# a", R"(\# a)"},
      {"<span>1</span>. a", R"(1\. a)"},
      {"a<br>===<br>- b<br>&gt; c", "a  \n\\===  \n\\- b  \n\\> c"},
      {"&lt;script&gt; [a](b) *c* _d_ `e` ~f \\", R"(\<script> \[a\](b) \*c\* \_d\_ \`e\` \~f \\)"},
      {"&amp;lt; &amp;<span>lt;</span>", R"(\&lt; \&lt;)"},
      {"a!<a href=/b>b</a>", R"(a\![b](https://s.example/b))"},
      {"<h1>a #</h1>", R"(# a \#)"},
      {"a\u2028# b", "a # b"},
      {"<blockquote><pre>a&#13;# b</pre></blockquote>", "> ```\n> a\n> # b\n> ```"},
      {"1.5 kg of snake_case, AT&amp;T's C# - a|b!", "1.5 kg of snake_case, AT&T's C# - a|b!"},
  }));
  CHECK(body_of(html) == markdown);
}

TEST_CASE("no page makes Markdown lose its end or outgrow it", "[markdown]") {
  std::string attributes;
  for (int i = 0; i < 100'000; ++i) attributes += fmt::format(" a{}", i);
  for (const std::string& start :
       {repeated("<div>", 50'000) + repeated("</x>", 50'000), "<main>a" + repeated("<blockquote>a", 20'000),
        repeated("<ul><li>a", 20'000), repeated("<table><tr><td>", 20'000), "<p" + attributes + ">",
        "<noscript><p" + attributes + "></noscript>", repeated("<iframe>", 20'000) + "</iframe>",
        "<base href=/" + std::string(8000, 'a') + "/>" + repeated("<a href=b>c</a>", 10'000),
        "<table>" + repeated("<tr><td colspan=99999 rowspan=99999>a", 5000) + "</table>"}) {
    CAPTURE(start.substr(0, 40));
    const std::string text = body_of(start + "<p>the &amp; end");
    CHECK(text.ends_with("the & end"));
    CHECK(text.size() < 5 * start.size() + 100'000);
  }
}

TEST_CASE("any bytes give valid Markdown text", "[markdown]") {
  const std::vector<std::string> pieces{"<table>",
                                        "<tr>",
                                        "<td>",
                                        "</td>",
                                        "</table>",
                                        "<li>",
                                        "<ol>",
                                        "</ol>",
                                        "<a href=a>",
                                        "</a>",
                                        "<b>",
                                        "</b>",
                                        "<h1>",
                                        "</h1>",
                                        "<pre>",
                                        "</pre>",
                                        "<code>",
                                        "<br>",
                                        "<main>",
                                        "</html>",
                                        "<img src=a>",
                                        "<!--",
                                        "-->",
                                        "<",
                                        "&",
                                        " ",
                                        "a",
                                        "\xff",
                                        "\xc2",
                                        "&#xd800;",
                                        std::string(1, '\0')};
  std::mt19937 random(1);
  for (int page = 0; page < 2000; ++page) {
    std::string html;
    for (int i = page % 40; i > 0; --i) html += pieces[random() % pieces.size()];
    CAPTURE(html);
    const std::string text = to_markdown(html, kUrl);
    REQUIRE(valid_text(text) == text);
    REQUIRE(times_mentioned(text, "```") % 2 == 0);
  }
}

}  // namespace
}  // namespace prerenderd::test
