#include "scheduler/source/trial_book.h"

#include <algorithm>

namespace prerenderd {
namespace {

constexpr int kMaxPerShape = 8;
constexpr std::size_t kMaxRemembered = 10'000;
// A trial that meets an outage also finds that a request is needed, which costs its pages their verification.
constexpr Duration kNeededFor = 1h;

}  // namespace

std::shared_ptr<const Findings> TrialBook::findings(WallTime now) {
  if (now >= next_expiry_) forget_those_good_until(now);
  return findings_;
}

bool TrialBook::settles(const Question& question) {
  if (findings_->answers.contains(question.key)) return true;
  const auto shape = shapes_.find(question.shape);
  if (shape == shapes_.end() || shape->second.tried < kMaxPerShape) return false;
  publish(question, shape->second.most);
  return true;
}

void TrialBook::note(const Question& question, Need finding, WallTime now) {
  Shape& shape = shapes_[question.shape];
  ++shape.tried;
  // One page that cannot use the GET speaks for those that are not tried.
  if (shape.most == Need::needless || finding == Need::needed) shape.most = finding;
  if (finding == Need::needed) {
    shape.good_until = std::min(shape.good_until, now + kNeededFor);
    next_expiry_ = std::min(next_expiry_, shape.good_until);
  }
  publish(question, finding);
}

void TrialBook::note_mutations(std::span<const std::string> aliases) {
  const auto is_known = [&](const std::string& alias) { return findings_->mutations.contains(alias); };
  if (std::ranges::all_of(aliases, is_known) || findings_->mutations.size() >= kMaxRemembered) return;
  Findings more = *findings_;
  more.mutations.insert(aliases.begin(), aliases.end());
  findings_ = std::make_shared<Findings>(std::move(more));
}

void TrialBook::note_deploy() {
  forget_those_good_until(WallTime::max());
}

void TrialBook::publish(const Question& question, Need finding) {
  Findings more = *findings_;
  Shape shape = std::move(shapes_[question.shape]);
  if (more.answers.size() >= kMaxRemembered) {
    more.answers.clear();
    shapes_.clear();
    shape.keys.clear();
  }
  more.answers[question.key] = finding;
  more.answers[static_cast<std::int64_t>(question.shape)] = shape.most;
  shape.keys.push_back(question.key);
  shapes_[question.shape] = std::move(shape);
  findings_ = std::make_shared<Findings>(std::move(more));
}

// What was found of a whole shape stays until its next trial, since a request that fails cannot be tried.
void TrialBook::forget_those_good_until(WallTime limit) {
  Findings fewer = *findings_;
  next_expiry_ = WallTime::max();
  for (auto shape = shapes_.begin(); shape != shapes_.end();) {
    if (shape->second.good_until > limit) {
      next_expiry_ = std::min(next_expiry_, shape++->second.good_until);
      continue;
    }
    for (const std::int64_t key : shape->second.keys) fewer.answers.erase(key);
    shape = shapes_.erase(shape);
  }
  findings_ = std::make_shared<Findings>(std::move(fewer));
}

}  // namespace prerenderd
