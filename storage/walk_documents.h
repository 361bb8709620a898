#pragma once

#include <span>
#include <vector>

#include "scheduler/sitemap/document.h"
#include "storage/walks.h"

// What walks remember of each sitemap.
namespace prerenderd::storage {

// First adds the verdicts of the trials that renders have decided to each document's trust.
sitemap::Documents load_documents(Connection& connection, SiteId site = {});

// With `pages_differ` false, the stored pages are kept and not sent again.
void save_document(Connection& connection, WalkNumber walk, const sitemap::Document& document,
                   bool pages_differ);
void forget_document(Connection& connection, WalkNumber walk, const sitemap::Document& document);

// Puts a few of the rendered pages among `moved`, which is in id order, on trial. Gives those.
// Does nothing for a document that was never saved.
std::vector<sitemap::Page> open_trials(Connection& connection, const sitemap::Document& document,
                                       std::span<const sitemap::Page> moved, SiteId site = {});

}  // namespace prerenderd::storage
