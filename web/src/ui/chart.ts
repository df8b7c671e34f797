// ECharts, with only the parts that the page uses.
import { BarChart, GraphChart, type BarSeriesOption, type GraphSeriesOption } from "echarts/charts";
import { GridComponent, type GridComponentOption } from "echarts/components";
import { init, use, type ComposeOption, type ECElementEvent, type EChartsType } from "echarts/core";
import { CanvasRenderer } from "echarts/renderers";
import { html } from "./dom";
import type { Palette } from "./palette";
import { hideTooltip, showTooltip, type Facts } from "./tooltip";

use([BarChart, GraphChart, GridComponent, CanvasRenderer]);

export type ChartOption = ComposeOption<BarSeriesOption | GraphSeriesOption | GridComponentOption>;

interface Reactions {
  /** The page's own tooltip is used, since that of ECharts takes markup. */
  facts: (item: ECElementEvent) => Facts;
  click?: (item: ECElementEvent) => void;
}

export class Chart {
  readonly element: HTMLElement;
  private chart?: EChartsType;
  private reactions?: Reactions;

  constructor(label: string) {
    this.element = html("div", { class: "chart", role: "img", "aria-label": label });
  }

  draw(option: ChartOption, height: number, palette: Palette, reactions: Reactions): void {
    this.element.style.height = `${height}px`;
    this.reactions = reactions;
    this.chart ??= this.create();
    const textStyle = { fontFamily: palette.font, color: palette.muted };
    this.chart.clear();
    this.chart.resize();
    this.chart.setOption({ animation: false, textStyle, ...option });
  }

  private create(): EChartsType {
    const chart = init(this.element);
    chart.on("mousemove", (item) => {
      showTooltip(item.event?.event as MouseEvent, this.reactions?.facts(item));
    });
    chart.on("mouseout", hideTooltip);
    chart.on("click", (item) => this.reactions?.click?.(item));
    return chart;
  }
}

export function valueAxis(palette: Palette, formatter: (value: number) => string) {
  return {
    type: "value" as const,
    axisLabel: { color: palette.muted, formatter, hideOverlap: true },
    splitLine: { lineStyle: { color: palette.line } },
  };
}

export function categoryAxis(palette: Palette, data: string[]) {
  return {
    type: "category" as const,
    data,
    axisLabel: { color: palette.muted, hideOverlap: true },
    axisLine: { lineStyle: { color: palette.line } },
    axisTick: { show: false },
  };
}
