"""What each view of the HTML report shows of real runs, and the ways between them by mouse."""

import re

import page_profiles as profiles
import pytest
from page import cause_link, open_call_with_cause
from playwright.sync_api import expect

pytestmark = pytest.mark.readers


def test_it_opens_on_the_causes_costliest_first(visit):
    tab = visit(profiles.holder)
    assert tab.locator("section").first.get_attribute("id") == "causes"
    shown = [text.lower() for text in tab.locator("#causes .row a").all_text_contents()]
    assert shown == [cause["why"].lower() for cause in tab.profile.function("handle")["causes"][:6]]


def test_a_cause_shows_its_line_and_the_holders(visit):
    tab = visit(profiles.holder)
    cause_link(tab, "table_lock.*held by").click()
    expect(tab.locator("#source mark")).to_contain_text(["// CAUSE", "// HOLDER"])


def test_late_calls_are_drawn_at_their_times_in_the_run(visit):
    tab = visit(profiles.sleep)
    cause_link(tab, "sleeping in fetch").click()
    (cause,) = [cause for cause in tab.profile.function("handle")["causes"] if "sleeping in fetch" in cause["why"]]
    drawn = [float(place) for place in re.findall(r"M(\S+) 0V", tab.locator("#when path").get_attribute("d"))]
    times = [(moment["started"] - tab.profile["started"]) / tab.profile["duration"] for moment in cause["moments"]]
    assert len(drawn) == 4
    assert drawn == pytest.approx(times, abs=0.001)


def test_the_late_calls_stacks_stand_beside_the_usual_call(visit):
    tab = visit(profiles.sleep)
    cause_link(tab, "sleeping in fetch").click()
    expect(tab.locator("#inside .flame")).to_contain_text("fetch (hidden_sleep.c:9)")
    expect(tab.locator("#inside")).to_contain_text("The median call")


def test_a_call_has_its_own_flame_graph(visit):
    tab = visit(profiles.holder)
    open_call_with_cause(tab, "table_lock.*held by")
    expect(tab.locator("#inside .box.own")).to_contain_text(["handle (lock_holder.cpp:23)"])
    expect(tab.locator("#inside .box.blocked")).to_contain_text(["waiting for a mutex: table_lock"])


def test_a_call_shows_its_arguments(visit):
    tab = visit(profiles.holder)
    open_call_with_cause(tab, "table_lock.*held by")
    expect(tab.locator("#facts")).to_contain_text('handle(path="/')


def test_the_holder_runs_on_the_same_axis_while_the_call_waits(visit):
    tab = visit(profiles.holder)
    open_call_with_cause(tab, "table_lock.*held by")
    waiting, holding = (lane.locator(".box") for lane in tab.locator("#timeline .lane").all()[-2:])
    waits = [box.bounding_box() for box in waiting.filter(has_text="table_lock").all()]
    sorts = [box.bounding_box() for box in holding.filter(has_text="compact").all()]
    middle = sorts[len(sorts) // 2]
    assert waits[0]["x"] <= middle["x"] + middle["width"] / 2 <= waits[-1]["x"] + waits[-1]["width"]
    expect(tab.locator("#timeline .axis")).to_contain_text("ms")


def test_a_bar_of_the_timeline_tells_its_stack(visit):
    tab = visit(profiles.sleep)
    open_call_with_cause(tab, "sleeping in fetch")
    tab.locator("#timeline .box.blocked").first.click()
    expect(tab.locator(".chosen-bar")).to_contain_text("hidden_sleep.c:9")


def test_a_calls_own_code_is_a_bar_beside_its_callees(visit):
    tab = visit(profiles.sqlite, "#function=sqlite3VdbeExec&call=1")
    expect(tab.locator("#timeline .box.own").first).to_contain_text("its own code")


def test_every_closed_card_says_what_is_known_of_its_cause(visit):
    tab = visit(profiles.sleep, "#function=handle")
    causes = [call["cause"].lower() for call in tab.profile.function("handle")["worst"][:4]]
    assert all(causes)
    assert [text.lower() for text in tab.locator("#worst .row p").all_text_contents()[:4]] == causes


def test_waits_that_were_never_called_have_no_row(visit):
    tab = visit(profiles.sleep)
    functions = tab.profile["functions"]
    assert any(function["calls"] == 0 for function in functions)
    rows = [name.partition("@")[0] for name in tab.locator("#functions tbody a").all_text_contents()]
    assert sorted(rows) == sorted(function["name"] for function in functions if function["calls"])


def test_a_function_from_the_table_comes_into_view(visit):
    tab = visit(profiles.sqlite)
    row = tab.locator("#functions tbody a").last
    name = row.text_content()
    row.click()
    expect(tab.locator("h1")).to_have_text(name)
    expect(tab.locator(".percentiles")).to_be_in_viewport()


@pytest.mark.parametrize("zoom", ["", "#zoom=3"])
def test_every_function_from_the_table_is_marked_in_the_flame_graph(visit, zoom):
    tab = visit(profiles.sqlite, zoom)
    tab.locator("#sort-total").click()
    tab.locator("#sort-total").click()
    tab.locator("#functions .more").click()
    unmarked = tab.evaluate("""() => {
        const rows = [...document.querySelectorAll("#functions tbody a")].filter((_, index) => index % 5 === 0);
        return rows.map((row) => [row.textContent, row.hash]).filter(([name, hash]) => {
            history.pushState(null, "", hash);
            dispatchEvent(new PopStateEvent("popstate"));
            const box = document.querySelector("#tree .box.marked");
            return !(box?.textContent === name && box.offsetWidth >= 5);
        });
    }""")
    assert unmarked == []


def test_a_box_leads_to_its_worst_call(visit):
    tab = visit(profiles.released)
    tab.locator("#tree .box", has_text="lookup").click()
    tab.get_by_role("link", name="The worst: 200 ms").click()
    expect(tab.locator("h1")).to_contain_text("id=777777")


def test_a_search_ignores_case_and_the_spaces_around_it(visit):
    tab = visit(profiles.released)
    tab.locator("#search").press_sequentially(" LOOK ")
    expect(tab.locator("#functions tbody a")).to_have_text(["lookup"])


def test_a_search_after_scrolling_shows_the_matches_from_the_top(visit):
    tab = visit(profiles.sqlite)
    tab.locator("#functions .more").click()
    tab.locator("#functions tbody a").last.scroll_into_view_if_needed()
    tab.keyboard.type("/btree")
    expect(tab.locator("#functions tbody a").first).to_contain_text("Btree")
    expect(tab.locator("#functions tbody a").first).to_be_in_viewport()


def test_the_table_sorts_by_a_column(visit):
    tab = visit(profiles.released)
    expect(tab.locator("#functions tbody a")).to_have_text(["request", "lookup", "hash"])
    tab.locator("#sort-name").click()
    expect(tab.locator("#functions tbody a")).to_have_text(["hash", "lookup", "request"])


def test_a_tilde_has_its_legend(visit):
    tab = visit(profiles.released)
    expect(tab.locator("#functions tbody")).to_contain_text("~")
    expect(tab.locator("#functions")).to_contain_text("A ~ marks a time that the cost of timing rivals")


def test_groups_have_labelled_columns(visit):
    tab = visit(profiles.groups, "#function=sort")
    expect(tab.locator("#groups thead th")).to_have_text(["key", "calls", "total", "mean", "worst call"])


def test_a_group_leads_to_its_own_worst_call(visit):
    tab = visit(profiles.groups, "#function=sort")
    tab.locator("#groups tbody a").first.click()
    expect(tab.locator("#facts")).to_contain_text(re.compile(r"arg0=0x10\b|\b16\b"))


def test_the_growth_chart_has_both_axes(visit):
    tab = visit(profiles.groups, "#function=sort")
    expect(tab.locator("#growth .axis")).to_contain_text("100")
    expect(tab.locator("#growth .axis-up")).to_contain_text("µs")


def test_stalls_are_called_stalls_of_loops(visit):
    tab = visit(profiles.stalls)
    expect(tab.locator("#causes h2")).to_contain_text("stall")
    expect(tab.locator("#functions h2")).to_have_text("Loops")
    expect(tab.locator("#functions thead")).to_contain_text("stretches")


def test_stalls_end_with_the_next_command(visit):
    tab = visit(profiles.stalls)
    expect(tab.locator("#next pre")).to_have_text(tab.profile["next_command"])


def test_a_span_has_its_steps_on_the_axis(visit):
    tab = visit(profiles.spans, "#function=job&call=1")
    expect(tab.locator("#timeline .box")).to_have_text(["submit → advance", "advance → finish"])


def test_a_python_cause_shows_its_python_line(visit):
    tab = visit(profiles.python)
    cause_link(tab, "slow_database.py").click()
    expect(tab.locator("#source mark").first).to_contain_text("connection.recv(64)")


def test_an_async_call_says_where_it_waited(visit):
    tab = visit(profiles.awaits, "#function=handle&call=1")
    expect(tab.locator("#awaits")).to_contain_text("load › query")


def test_a_call_in_flight_shows_where_it_is_stuck_and_who_holds_it(visit):
    tab = visit(profiles.stuck)
    tab.locator("#in-flight a").click()
    expect(tab.locator("#source mark")).to_contain_text(["// STUCK", "// KEEPS"])
    expect(tab.locator("#holder")).to_contain_text("auditor")


def test_a_merged_call_says_where_it_came_from(visit):
    expect(visit(profiles.merged, "#function=handle&call=1").locator("#facts")).to_contain_text(re.compile("web-[12]"))


def test_a_sampled_profile_has_samples_and_no_times(visit):
    tab = visit(profiles.sampled)
    expect(tab.locator("#functions thead th")).to_contain_text(["frame", "calls", "own samples"])
    expect(tab.locator("#functions tbody a").first).to_have_text("heavy")
    assert not re.search(r"\d ns", tab.locator("#functions").text_content())


def test_bytes_are_not_shown_as_times(visit):
    tab = visit(profiles.allocated, "#function=work")
    for part in [".percentiles", ".chart .axis", "#worst .cost"]:
        assert re.search(r"\d (Ki|Mi)?B", tab.locator(part).first.text_content())
        assert not re.search(r"\d [nµm]?s", tab.locator(part).first.text_content())


def test_a_released_profile_opens_on_its_worst_calls(visit):
    tab = visit(profiles.released)
    assert tab.locator("section").first.get_attribute("id") == "worst"
    expect(tab.locator("#worst a").first).to_have_text("201 ms request: GET /orders")


@pytest.mark.parametrize("record", profiles.ALL)
def test_no_view_is_broken_or_has_an_empty_section(visit, record):
    """Follows links from the start, as far as some forty views."""
    faults = visit(record).evaluate(r"""() => {
        const addresses = new Set(["#"]);
        const faults = [];
        for (const address of addresses) {
            history.pushState(null, "", address);
            dispatchEvent(new PopStateEvent("popstate"));
            const parts = [...document.querySelectorAll("section > :not(h2, input), .legend, .boxes")];
            const empty = parts.filter((part) => part.matches(".card, .legend, .boxes") && !part.textContent);
            const words = document.querySelector("main").innerText.match(/\b(undefined|NaN|Infinity)\b|\[object/);
            const found = [...empty, document.querySelector(".notice")].filter(Boolean).map((part) => part.outerHTML);
            faults.push(...[...found, ...(words ?? [])].map((fault) => `${address} ${fault}`));
            const links = addresses.size < 40 ? [...document.links].slice(0, 12) : [];
            for (const link of links) addresses.add(link.hash || "#");
        }
        return addresses.size > 2 ? faults : ["there are no links"];
    }""")
    assert faults == []
