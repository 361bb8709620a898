#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "support/origin.h"

namespace prerenderd::test {

// An app shell. Its script has `main`, the page's `id`, `get` and `post` for JSON, and `show` for a product.
inline Origin::Reply app(const std::string& script, const std::string& head = "") {
  return {.body = fmt::format(R"(<!doctype html><title>Shop</title>{}<main>Loading</main><script>
    const main = document.querySelector('main'), id = location.pathname.split('/').pop();
    const get = (url, options) => fetch(url, options).then(answer => answer.json());
    const post = (url, body) => get(url, {{method: 'POST', headers: {{'content-type': 'application/json'}}, body: JSON.stringify(body)}});
    const show = item => main.innerHTML = `<h1>Item ${{id}}</h1><p>EUR ${{item.price}}</p>` +
      '<p>It is sturdy, made of fine things, and described at enough length to be real content.</p>'.repeat(4);
    {}</script>)",
                              head, script)};
}

inline Origin::Reply json_reply(const nlohmann::json& value, int status = 200) {
  return {.status = status, .body = value.dump(), .type = "application/json"};
}

}  // namespace prerenderd::test
