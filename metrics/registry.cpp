#include "metrics/registry.h"

#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <stdexcept>

namespace prerenderd::metrics {

template <class Metric>
Metric& Family<Metric>::operator()(std::string_view value, std::string_view second) const {
  for (const Series& series : series_) {
    if (series.value == value && series.second == second) return *series.metric;
  }
  throw std::logic_error("label value missing from the catalogue: " + std::string(value));
}

template class Family<Counter>;
template class Family<Gauge>;
template class Family<Histogram>;

template <class Metric>
Metric& BySite<Metric>::operator()(std::string_view site, std::string_view value) {
  Metric*& metric = series_[{std::string(site), std::string(value)}];
  if (metric == nullptr) metric = &family_->Add({{"site", std::string(site)}, {label_, std::string(value)}});
  return *metric;
}

template <class Metric>
void BySite<Metric>::keep(const std::set<std::string>& sites) {
  std::erase_if(series_, [&](const auto& series) {
    const bool left = !sites.contains(series.first.first);
    if (left) family_->Remove(series.second);
    return left;
  });
}

template class BySite<Counter>;
template class BySite<Gauge>;

Registry::Registry() : registry_(std::make_unique<prometheus::Registry>()) {}
Registry::~Registry() = default;

std::string Registry::scrape() const {
  return prometheus::TextSerializer().Serialize(registry_->Collect());
}

template <class Metric, class Builder, class... Arguments>
Family<Metric> Registry::add(Builder builder, std::string_view type, Text name, Text help,
                             const std::vector<Label>& labels, const Arguments&... arguments) {
  auto& registered = builder.Name("prerenderd_" + name).Help(help).Register(*registry_);
  const std::vector<std::string> none{""};
  Family<Metric> family;
  for (const auto& value : labels.empty() ? none : labels[0].values) {
    for (const auto& second : labels.size() < 2 ? none : labels[1].values) {
      std::map<std::string, std::string> pairs;
      if (!value.empty()) pairs[labels[0].name] = value;
      if (!second.empty()) pairs[labels[1].name] = second;
      family.series_.push_back({value, second, &registered.Add(pairs, arguments...)});
    }
  }
  describe(type, name, help, labels);
  return family;
}

template <class Metric, class Builder>
BySite<Metric> Registry::add_by_site(Builder builder, std::string_view type, Text name, Text help,
                                     const Label& label) {
  BySite<Metric> metric;
  metric.family_ = &builder.Name("prerenderd_" + name).Help(help).Register(*registry_);
  metric.label_ = label.name;
  describe(type, name, help, {{"site", {"its name"}}, label});
  return metric;
}

BySite<Counter> Registry::counters_by_site(Text name, Text help, const Label& label) {
  return add_by_site<Counter>(prometheus::BuildCounter(), "counter", name, help, label);
}

BySite<Gauge> Registry::gauges_by_site(Text name, Text help, const Label& label) {
  return add_by_site<Gauge>(prometheus::BuildGauge(), "gauge", name, help, label);
}

void Registry::describe(std::string_view type, Text name, Text help, const std::vector<Label>& labels) {
  reference_.append("| `").append(name).append("` | ").append(type).append(" | ");
  for (const Label& label : labels) {
    reference_.append("`").append(label.name).append("`: ");
    for (const auto& value : label.values) {
      reference_.append(value).append(&value == &label.values.back() ? ". " : ", ");
    }
  }
  reference_.append("| ").append(help).append(" |\n");
}

Counter& Registry::counter(Text name, Text help) {
  return counters(name, help, {})("");
}

Gauge& Registry::gauge(Text name, Text help) {
  return gauges(name, help, {})("");
}

Histogram& Registry::histogram(Text name, Text help, const std::vector<double>& buckets) {
  return histograms(name, help, {}, buckets)("");
}

Family<Counter> Registry::counters(Text name, Text help, const std::vector<Label>& labels) {
  return add<Counter>(prometheus::BuildCounter(), "counter", name, help, labels);
}

Family<Gauge> Registry::gauges(Text name, Text help, const std::vector<Label>& labels) {
  return add<Gauge>(prometheus::BuildGauge(), "gauge", name, help, labels);
}

Family<Histogram> Registry::histograms(Text name, Text help, const std::vector<Label>& labels,
                                       const std::vector<double>& buckets) {
  return add<Histogram>(prometheus::BuildHistogram(), "histogram", name, help, labels, buckets);
}

}  // namespace prerenderd::metrics
