# Vega-Lite specifications. Each chart is embedded once; chart_data.py and rankings.py supply its datasets.
# A click on a mark sends its row's `on_click` as a selection change. User-supplied names are only ever data.

config:
  padding: 8
  font: system-ui, sans-serif
  view: {stroke: null}
  axis: {gridColor: "#eef1f4", titleFontWeight: normal, titleColor: "#5b6675", labelLimit: 170}
  axisQuantitative: {tickCount: 6}
  legend: {titleFontWeight: normal, titleColor: "#5b6675"}
  header: {labelFontSize: 12, title: null}

anchors:
  - &chart
    data: {name: rows}
    params: [{name: feature, value: ""}, {name: measure, value: ""}, {name: metric, value: ""}]
  - &standard_size {<<: *chart, width: 380, height: 260}
  - &x {field: x, type: quantitative, scale: {zero: false}}
  - &y {field: y, type: quantitative, scale: {zero: false, padding: 8}}
  - &feature_axis {title: {expr: feature}}
  - &by_position {op: min, field: position}

  # Visit markers: colour encodes the true group, shape a correct prediction, and the border the selection.
  - &colour
    field: role
    scale: {domain: [case, control, ""], range: ["#d55e00", "#0072b2", "#9aa7b5"]}
    legend: null
  - &border
    field: highlight
    scale: {domain: [first, second, selected, ""], range: ["#111111", "#c218c9", "#111111", transparent]}
    legend: null
  - &marker_encoding
    fill: *colour
    stroke: *border
    shape: {field: is_correct, scale: {domain: [true, false], range: [circle, cross]}, legend: null}
    size: {condition: {test: datum.highlight, value: 170}, value: 55}
    order: {field: highlight}
    tooltip: {field: tooltip}
  - &markers
    mark: {type: point, opacity: 0.85, strokeWidth: 2.5, cursor: pointer}
    encoding: *marker_encoding
  - &subject_lines
    mark: {type: line, opacity: 0.5, strokeWidth: 1}
    encoding: {color: *colour, detail: {field: subject}, order: {field: order}}

  # Bar charts scroll, so both axis titles are at the top.
  - &bars {<<: *chart, width: 270, height: {step: 14}}
  - &bar_x {field: mean, type: quantitative, stack: null}
  - &bar_x_axis {orient: top, tickCount: 4, labelFlush: false}
  - &bar_y
    field: name
    sort: {op: min, field: order}
    axis: {ticks: false, labelPadding: 4, titleAngle: 0, titleAlign: right, titleBaseline: bottom, titleX: -12, titleY: -4}
  - &bar
    mark: {type: bar, opacity: 0.8, strokeWidth: 2, cursor: pointer}
    encoding: {fill: *colour, stroke: *border, tooltip: [{field: name}, {field: mean, format: .3f}]}
  - &error_bar
    mark: {type: rule, color: "#1d2530"}
    encoding: {x: {field: low, type: quantitative}, x2: {field: high}}

charts:
  regions:
    <<: *bars
    width: 330
    encoding: {x: {<<: *bar_x, axis: {<<: *bar_x_axis, title: {expr: metric}}}, y: {<<: *bar_y, title: region}}
    layer: [*bar, *error_bar]
  features:
    <<: *bars
    encoding: {x: {<<: *bar_x, axis: {<<: *bar_x_axis, title: saliency}}, y: {<<: *bar_y, title: feature}}
    layer: [*bar, *error_bar]
  subjects:
    <<: *bars
    encoding:
      x: {<<: *bar_x, scale: {domain: [0, 1]}, axis: {<<: *bar_x_axis, title: probability}}
      y: {<<: *bar_y, title: subject}
    layer:
      - *bar
      - *error_bar
      - mark: {type: point, opacity: 1, strokeWidth: 2, cursor: pointer}
        encoding: {<<: *marker_encoding, size: {value: 110}, tooltip: {field: name}}
      - transform: [{filter: "!isValid(datum.mean)"}]
        mark: {type: text, text: not measured, align: left, color: "#5b6675", cursor: pointer}
        encoding: {x: {value: 4}}

  roc:
    <<: *standard_size
    encoding: {x: {<<: *x, title: false positive rate}}
    layer:
      - mark: {type: area, opacity: 0.25, color: "#5b6675"}
        encoding: {y: {field: low, type: quantitative, title: true positive rate}, y2: {field: high}}
      - mark: {type: line, color: "#1d2530"}
        encoding: {y: {field: mean, type: quantitative}}
      - mark: {type: line, color: "#9aa7b5", strokeDash: [4, 4], strokeWidth: 1}
        encoding: {y: {field: x, type: quantitative}}

  confusion:
    <<: *standard_size
    width: 300
    encoding:
      x: {field: predicted_group, sort: *by_position, title: predicted group, axis: {labelAngle: 0}}
      y: {field: true_group, sort: {op: min, field: role}, title: true group}
    layer:
      - mark: rect
        encoding:
          color: *colour
          opacity: {field: fraction, type: quantitative, scale: {domain: [0, 1], range: [0.05, 0.8]}, legend: null}
      - mark: {type: text, fontSize: 18}
        encoding: {text: {field: count, format: .1f}}

  tsne:
    <<: *standard_size
    encoding:  # t-SNE coordinates have no unit
      x: {<<: *x, title: t-SNE 1, axis: &unlabelled {labels: false, ticks: false, grid: false}, scale: {zero: false, padding: 8}}
      y: {<<: *y, title: t-SNE 2, axis: *unlabelled}
    layer: [*subject_lines, *markers]

  histogram:
    <<: *standard_size
    layer:
      - mark: {type: bar, opacity: 0.5}
        encoding:
          x: {<<: *x, bin: binned, axis: *feature_axis}
          x2: {field: end}
          y: {field: y, type: quantitative, stack: null, title: subjects, axis: {tickMinStep: 1}}
          fill: *colour
      - <<: *markers
        data: {name: compared}
        encoding: {<<: *marker_encoding, x: *x, y: {value: 0}}

  probability:
    <<: *standard_size
    encoding:
      x: {<<: *x, axis: *feature_axis}
      y: {<<: *y, scale: {domain: [0, 1]}, title: probability}
    layer: [*subject_lines, *markers]

  trend:
    <<: *chart
    facet: {column: {field: sex}}
    spacing: 10
    spec:
      width: 185
      height: 240
      encoding: {x: {<<: *x, title: age}, y: {<<: *y, axis: *feature_axis}}
      layer:
        - *subject_lines
        - *markers
        - transform: [{regression: y, "on": x, groupby: [role]}]
          mark: {type: line, strokeWidth: 2.5}
          encoding: {color: *colour}

  parallel:
    <<: *chart
    width: 620
    height: 290
    encoding:
      x: {field: name, sort: *by_position, title: feature, axis: {labelAngle: -35}, scale: {type: point, padding: 0.2}}
    layer:
      - data: {name: axes}
        mark: {type: rule, strokeWidth: 12, color: "#1d2530", cursor: pointer}
        encoding:
          opacity: {condition: {test: datum.is_selected, value: 0.25}, value: 0.06}
          tooltip: {field: name}
      - mark: {type: line, cursor: pointer}
        encoding:
          y: {<<: *y, title: z-score}
          color: *colour
          detail: {field: order}
          opacity: {condition: {test: datum.highlight, value: 1}, value: 0.3}
          strokeWidth: {condition: {test: datum.highlight, value: 3}, value: 1}
          tooltip: {field: tooltip}
      - <<: *markers
        transform: [{filter: datum.highlight || datum.name === feature}]
        encoding: {<<: *marker_encoding, y: *y, size: {condition: {test: datum.highlight, value: 90}, value: 35}}

  matrices:
    <<: *chart
    facet: {column: {field: group, sort: {op: min, field: role}}}
    spacing: 10
    spec:
      width: 250
      height: 250
      encoding:
        x: {field: column_name, sort: {op: min, field: column_position}, title: feature, axis: {labelAngle: -45}}
        y: {field: name, sort: *by_position, title: feature}
      layer:
        - transform: [{calculate: -datum.value, as: mirrored}]  # invisible layer that centres the colour scale on 0
          mark: {type: rect, opacity: 0}
          encoding: {color: {field: mirrored, type: quantitative, scale: {scheme: purplegreen}, title: null}}
        - mark: {type: rect, cursor: pointer}
          encoding:
            color: {field: value, type: quantitative}
            stroke: {condition: {test: datum.is_selected && datum.column_is_selected, value: "#111111"}, value: null}
            tooltip: [{field: name, title: row}, {field: column_name, title: column}, {field: value, format: .2f}]

  profile:
    <<: *chart
    width: 620
    height: 260
    layer:
      - mark: {type: area, opacity: 0.18}
        encoding:
          x: {<<: *x, title: node, scale: {nice: false, zero: false}}
          y: {field: low, type: quantitative, scale: {zero: false}, axis: {title: {expr: measure}}}
          y2: {field: high}
          color: *colour
      - mark: {type: line, strokeWidth: 2.5}
        encoding: {x: *x, y: {field: mean, type: quantitative}, color: *colour}
      - data: {name: compared}
        mark: {type: line, strokeWidth: 1.2}
        encoding: {x: *x, y: *y, stroke: *border}
      - data: {name: segments}
        transform: [{calculate: datum.start - 0.5, as: x}, {calculate: datum.end + 0.5, as: x2}]
        mark: {type: rect, color: "#1d2530", cursor: pointer}
        encoding:
          x: *x
          x2: {field: x2}
          opacity: {condition: {test: datum.is_selected, value: 0.12}, value: 0.001}
          tooltip: {field: feature}

  timeline:
    <<: *chart
    facet: {column: {field: subject, sort: {op: max, field: highlight}}}
    resolve: {scale: {x: independent}}
    spacing: 10
    spec:
      width: 280
      height: 240
      layer:
        - mark: {type: rect, color: "#0072b2", opacity: 0.15}
          encoding: {y: {<<: *y, aggregate: min, field: low, axis: *feature_axis}, y2: {aggregate: min, field: high}}
        - mark: {type: rule, color: "#0072b2"}
          encoding: {y: {<<: *y, aggregate: min, field: mean}}
        - encoding:
            x: {field: visit, sort: {op: min, field: order}, title: visit, axis: {labelAngle: 0, labelOverlap: true}}
            y: *y
          layer:
            - *subject_lines
            - *markers
            - transform: [{filter: "!isValid(datum.y)"}]
              mark: {type: text, text: not measured, color: "#5b6675"}
              encoding: {y: {value: 10}}
