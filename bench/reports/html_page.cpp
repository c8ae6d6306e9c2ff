#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "charts.hpp"
#include "documents.hpp"
#include "statistics.hpp"
#include "support/text.hpp"
#include "svg.hpp"

namespace spgrad::bench::reports {
namespace {

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang='en'>
<head>
<meta charset='utf-8'/>
<meta http-equiv='Content-Security-Policy' content="default-src 'none'; style-src 'unsafe-inline'"/>
<meta name='viewport' content='width=device-width, initial-scale=1'/>
)";

constexpr std::string_view page_style = R"(
:root{color-scheme:light dark}
body{max-width:1080px;margin:0 auto;padding:16px 20px 48px;background:var(--ground);
color:var(--ink);font:15px/1.45 system-ui,sans-serif}
h1{margin-bottom:4px}
h2{margin:36px 0 6px}
p{margin:4px 0 12px;color:var(--faint)}
a{color:var(--c0)}
nav a{margin-right:16px;white-space:nowrap}
.wide{overflow-x:auto}
table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}
th,td{padding:3px 9px;text-align:right;white-space:nowrap}
thead th{border-bottom:1px solid var(--faint)}
tbody tr:nth-child(even){background:var(--band)}
.words{text-align:left}
.bad{color:var(--bad);font-weight:600}
small{color:var(--faint);font-size:12px}
summary{margin:10px 0 4px;cursor:pointer;font-weight:600;overflow-wrap:anywhere}
.gallery{display:flex;flex-wrap:wrap;gap:20px}
.gallery>svg{max-width:100%;height:auto}
figure{width:194px;margin:0;font-size:13px;overflow-wrap:anywhere}
figcaption{margin-bottom:4px}
.pattern{outline:1px solid var(--rule)}
)";

constexpr std::string_view no_figure = "<td>–</td>";

std::string words_cell(std::string_view words) {
  return fmt::format("<td class='words'>{}</td>", markup(words));
}

std::string ratio_cell(std::optional<double> ratio, std::string_view note = {}) {
  if (!ratio) return std::string(no_figure);
  return fmt::format("<td{}>{}{:.2f}×</td>", *ratio < 1 ? " class='bad'" : "",
                     note.empty() ? "" : fmt::format("<small>{}</small> ", markup(note)), *ratio);
}

std::string percent_cell(std::optional<double> fraction) {
  return fraction ? fmt::format("<td>{:.0f}%</td>", 100 * *fraction) : std::string(no_figure);
}

std::string peer_headings(const std::vector<std::string>& peers) {
  std::string headings;
  for (const std::string& peer : peers) headings += fmt::format("<th>vs {}</th>", markup(peer));
  return peers.empty() ? headings : headings + "<th>vs best</th>";
}

std::string table(std::string_view headings, std::string_view rows) {
  return fmt::format(
      "<div class='wide'><table>\n<thead><tr>{}</tr></thead>\n<tbody>\n{}</tbody></table></div>\n",
      headings, rows);
}

std::string gallery(const std::string& pictures) {
  return pictures.empty() ? pictures : fmt::format("<div class='gallery'>\n{}</div>\n", pictures);
}

std::string summary_row(const Records& set, const std::vector<std::string>& peers) {
  std::string row = words_cell(set[0]->series());
  row += fmt::format("<td>{}</td><td>{}</td><td>{}</td><td>{:.1f}</td>", set[0]->threads,
                     set.size(), count_noisy(set), geometric_mean(set, &Record::gflops).value());
  row += percent_cell(geometric_mean(set, &Record::ceiling_share));
  for (const std::string& peer : peers) {
    row += ratio_cell(geometric_mean(set, [&](const Record& r) { return r.ratio_to(peer); }));
  }
  if (!peers.empty()) {
    const Record* worst = worst_case(set);
    row += ratio_cell(geometric_mean(set, &Record::speedup));
    row += ratio_cell(worst != nullptr ? worst->speedup() : std::nullopt);
    row += words_cell(worst != nullptr ? worst->title() : "");
  }
  return fmt::format("<tr>{}</tr>\n", row);
}

std::string summary(const Run& run) {
  const std::vector<std::string> peers = peer_names(run);
  std::string rows;
  for (const Records& set : summary_sets(all_cases(run))) rows += summary_row(set, peers);
  return table(fmt::format("<th class='words'>Group</th><th>Threads</th><th>Cases</th>"
                           "<th>Noisy</th><th>GFLOP/s</th><th>Of ceiling</th>{}{}",
                           peer_headings(peers),
                           peers.empty() ? "" : "<th>Worst</th><th class='words'>Worst case</th>"),
               rows);
}

std::string rooflines(const Run& run) {
  std::string charts;
  for (const Roof& roof : run.roofs) charts += roofline_chart(run, roof);
  return gallery(charts);
}

std::string patterns(const Run& run) {
  std::string figures;
  for (const Pattern& pattern : run.patterns) {
    figures += fmt::format(
        "<figure><figcaption><b>{}</b><br/><small>{} × {}, {:.3g}% filled</small></figcaption>\n"
        "{}</figure>\n",
        markup(pattern.name), pattern.rows, pattern.cols,
        100.0 * pattern.nnz / pattern.rows / pattern.cols, pattern_chart(pattern));
  }
  return gallery(figures);
}

std::string notes_cell(const Record& record) {
  std::vector<std::string> notes;
  if (!record.verdict.empty()) {
    notes.push_back(record.verdict == "tie" ? "sparse and dense tie"
                                            : markup(record.verdict) + " wins");
  }
  if (record.noisy) notes.emplace_back("<span class='bad'>NOISY</span>");
  if (!record.correct) notes.emplace_back("<span class='bad'>WRONG</span>");
  return fmt::format("<td class='words'>{}</td>", fmt::join(notes, "; "));
}

// A peer's time, after its route if it had a choice.
std::string peer_note(const Record& record, const Time* time) {
  if (time == nullptr) return {};
  const bool had_a_choice = record.batch > 1 || record.group == "once";
  return (had_a_choice ? time->route + ", " : "") + duration(time->seconds);
}

std::string case_row(const Record& record, const std::vector<std::string>& peers) {
  std::string row =
      words_cell(record.series()) + words_cell(record.shape()) + words_cell(record.dtype);
  row += fmt::format("<td>{}</td><td>{}</td>{}<td>{}</td><td>{:.1f}</td>{}", record.threads,
                     duration(record.ours.seconds), percent_cell(record.ours.spread),
                     duration(record.ours.first_call_seconds), record.gflops,
                     percent_cell(record.ceiling_share()));
  for (const std::string& peer : peers) {
    row += ratio_cell(record.ratio_to(peer), peer_note(record, record.peer(peer)));
  }
  if (!peers.empty()) row += ratio_cell(record.speedup());
  return fmt::format("<tr>{}{}{}</tr>\n", row, words_cell(record.strategy), notes_cell(record));
}

std::string cases(const Run& run) {
  constexpr std::size_t most_rows_unfolded = 100;
  const std::vector<std::string> peers = peer_names(run);
  const std::string headings =
      "<th class='words'>Group</th><th class='words'>Shape</th><th class='words'>Type</th>"
      "<th>Threads</th><th>Time</th><th>Spread</th><th>First call</th><th>GFLOP/s</th>"
      "<th>Of ceiling</th>" +
      peer_headings(peers) + "<th class='words'>Strategy</th><th class='words'>Notes</th>";
  const Records all = all_cases(run);
  std::string html;
  for (const std::string& matrix : distinct(all, &Record::matrix_with_size)) {
    const Records members = where(all, &Record::matrix_with_size, matrix);
    std::string rows;
    for (const Record* record : members) rows += case_row(*record, peers);
    const bool open = html.empty() || all.size() <= most_rows_unfolded ||
                      !std::ranges::all_of(members, &Record::correct);
    html += fmt::format("<details{}><summary>{}</summary>\n{}</details>\n",
                        open ? " open='open'" : "", markup(matrix), table(headings, rows));
  }
  return html;
}

struct Section {
  std::string_view id;
  std::string_view title;
  std::string_view note;
  std::string content;  // empty if the run has nothing for it
};

std::vector<Section> sections(const Run& run) {
  return {
      {"summary", "Summary",
       "Geometric means. A ratio is a peer's time over spgrad's, so above 1× spgrad is faster.",
       summary(run)},
      {"speed-up", "Speed-up by matrix", "",
       fmt::format("<div class='wide'>{}</div>\n", speedup_chart(run))},
      {"roofline", "Roofline",
       "Each dot is a case; point at it for its name. The lines are this machine's measured "
       "rates. A case that fits in a cache can pass the memory's line.",
       rooflines(run)},
      {"patterns", "Patterns",
       "A stronger colour is a fuller block, on a logarithmic scale of each matrix's own.",
       patterns(run)},
      {"cases", "Cases",
       "The spread is the rounds' interquartile range over their median. The first call includes "
       "the plan. The ceiling is the least time that the machine's measured rates allow.",
       cases(run)}};
}

std::string introduction(const Run& run) {
  std::string html =
      fmt::format("<h1>spgrad-bench</h1>\n<p>{} on {}<br/>{}, each the median of {} of {} ms</p>\n",
                  markup(run.versions), markup(run.processor()), counted(run.cases.size(), "case"),
                  counted(run.rounds, "round"), run.round_ms);
  for (const std::string& warning : warnings(all_cases(run))) {
    html += fmt::format("<p class='bad'>{}</p>\n", warning);
  }
  return html;
}

}  // namespace

std::string html_page(const Run& run) {
  std::string links;
  std::string body;
  for (const auto& [id, title, note, content] : sections(run)) {
    if (content.empty()) continue;
    links += fmt::format("<a href='#{}'>{}</a> ", id, title);
    body += fmt::format("<h2 id='{}'>{}</h2>\n", id, title);
    if (!note.empty()) body += fmt::format("<p>{}</p>\n", note);
    body += content;
  }
  return fmt::format(
      "{}<title>spgrad-bench on {}</title>\n<style>{}{}</style>\n</head>\n"
      "<body>\n{}<nav>{}</nav>\n{}</body>\n</html>\n",
      head, markup(run.processor()), chart_style(), page_style, introduction(run), links, body);
}

}  // namespace spgrad::bench::reports
