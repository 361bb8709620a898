#include "scheduler/source/xpath.h"

#include <libxml/HTMLparser.h>
#include <libxml/xpath.h>

#include <memory>

#include "scheduler/base/html.h"
#include "scheduler/base/text.h"
#include "scheduler/source/fields.h"

namespace prerenderd {
namespace {

// A fraction of a second, whatever the expression and the page.
constexpr unsigned long kMaxOperations = 20'000'000;

template <class T>
auto own(T* pointer, void (*release)(T*)) {
  return std::unique_ptr<T, void (*)(T*)>(pointer, release);
}

std::string_view view(const xmlChar* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

void append_and_free(std::string& words, xmlChar* text) {
  append_words(words, view(text));
  xmlFree(text);
}

bool shows_children(const xmlNode* node) {
  if (node->type != XML_ELEMENT_NODE) return false;
  const std::string_view name = view(node->name);
  if (name == "template") return xmlHasProp(node, BAD_CAST "shadowrootmode") != nullptr;
  return name != "script" && name != "style" && name != "noscript";
}

void append_text_under(std::string& words, const xmlNode* top) {
  for (const xmlNode* node = top->children; node != nullptr;) {
    if (node->type == XML_TEXT_NODE || node->type == XML_CDATA_SECTION_NODE) {
      append_words(words, view(node->content));
    }
    if (node->children != nullptr && shows_children(node)) {
      node = node->children;
      continue;
    }
    while (node != top && node->next == nullptr) node = node->parent;
    node = node == top ? nullptr : node->next;
  }
}

}  // namespace

std::optional<std::string> text_at(std::string_view html, const std::string& xpath) {
  [[maybe_unused]] static const bool kReady = (xmlInitParser(), true);
  // Left to itself, libxml2 reads a page that declares no encoding as Latin-1.
  const char* encoding = valid_text(html) == html ? "UTF-8" : nullptr;
  const auto document =
      own(htmlReadMemory(html.data(), static_cast<int>(html.size()), nullptr, encoding,
                         HTML_PARSE_RECOVER | HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING | HTML_PARSE_NONET),
          xmlFreeDoc);
  if (!document) return std::nullopt;
  const auto context = own(xmlXPathNewContext(document.get()), xmlXPathFreeContext);
  context->error = [](void*, auto) {};
  context->opLimit = kMaxOperations;
  const auto result = own(xmlXPathEval(BAD_CAST xpath.c_str(), context.get()), xmlXPathFreeObject);
  if (!result) return std::nullopt;

  std::string words;
  if (result->type != XPATH_NODESET) append_and_free(words, xmlXPathCastToString(result.get()));
  for (int i = 0; result->nodesetval != nullptr && i < result->nodesetval->nodeNr; ++i) {
    xmlNode* node = result->nodesetval->nodeTab[i];
    if (node->type == XML_ELEMENT_NODE) {
      append_text_under(words, node);
    } else {
      append_and_free(words, xmlXPathCastNodeToString(node));
    }
  }
  return words;
}

}  // namespace prerenderd
