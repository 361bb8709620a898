#pragma once

// What an origin's status says about a page.
namespace prerenderd {

constexpr bool is_redirect(int status) {
  return status == 301 || status == 302 || status == 303 || status == 307 || status == 308;
}

// A 4xx that is about who asked, or how.
constexpr bool is_denial(int status) {
  return status == 401 || status == 403 || status == 407 || status == 408;
}

// It says nothing about the page, which may be well.
constexpr bool is_turned_away(int status) {
  return is_denial(status) || status == 429 || status >= 500;
}

}  // namespace prerenderd
