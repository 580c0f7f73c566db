(* The collector runs while [work] is open, and while C code that it called is. *)
let[@inline never] work n = List.length (List.init n string_of_int)

let () =
  let total = ref 0 in
  for _ = 1 to 100 do
    total := !total + work 5000
  done;
  Printf.printf "%d\n" !total
