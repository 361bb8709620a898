#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace prometheus {
class Registry;
template <class Metric>
class Family;
}  // namespace prometheus

namespace prerenderd::metrics {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

struct Label {
  std::string name;
  std::vector<std::string> values;
};

// A metric with labels. Every series exists from the start, and an unknown value throws.
// A hot path looks its series up once and keeps the reference.
template <class Metric>
class Family {
 public:
  Metric& operator()(std::string_view value, std::string_view second = {}) const;

 private:
  friend class Registry;
  struct Series {
    std::string value;
    std::string second;
    Metric* metric;
  };
  std::vector<Series> series_;
};

// A metric with a label `site` and one other. Sites come and go with the settings, so series are made on
// first use.
template <class Metric>
class BySite {
 public:
  Metric& operator()(std::string_view site, std::string_view value);
  // Drops the series of every other site.
  void keep(const std::set<std::string>& sites);

 private:
  friend class Registry;
  prometheus::Family<Metric>* family_ = nullptr;
  std::string label_;
  std::map<std::pair<std::string, std::string>, Metric*> series_;
};

class Registry {
 public:
  // The Prometheus text format.
  std::string scrape() const;
  // The rows of the reference page.
  const std::string& reference() const { return reference_; }

 protected:
  Registry();
  ~Registry();

  using Text = const std::string&;
  Counter& counter(Text name, Text help);
  Gauge& gauge(Text name, Text help);
  Histogram& histogram(Text name, Text help, const std::vector<double>& buckets);
  Family<Counter> counters(Text name, Text help, const std::vector<Label>& labels);
  Family<Gauge> gauges(Text name, Text help, const std::vector<Label>& labels);
  Family<Histogram> histograms(Text name, Text help, const std::vector<Label>& labels,
                               const std::vector<double>& buckets);
  BySite<Counter> counters_by_site(Text name, Text help, const Label& label);
  BySite<Gauge> gauges_by_site(Text name, Text help, const Label& label);

 private:
  void describe(std::string_view type, Text name, Text help, const std::vector<Label>& labels);
  template <class Metric, class Builder>
  BySite<Metric> add_by_site(Builder builder, std::string_view type, Text name, Text help,
                             const Label& label);
  template <class Metric, class Builder, class... Arguments>
  Family<Metric> add(Builder builder, std::string_view type, Text name, Text help,
                     const std::vector<Label>& labels, const Arguments&... arguments);

  std::unique_ptr<prometheus::Registry> registry_;
  std::string reference_;
};

}  // namespace prerenderd::metrics
